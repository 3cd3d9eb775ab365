import { checkSerializerName, type SerializerName } from '../codec/vyra/serializers.js';
import { checkKeys, checkOptional, createArgumentError, describeValue, isDictionary } from '../common/validation.js';

export type Headers = Readonly<Record<string, string>>;

export interface TerminalLabel {
  readonly name: string;
  readonly description: string;
  readonly address: string;
}

/** The instance that sent a message. */
export interface Sender {
  readonly name: string;
  readonly description: string;
  readonly nodeId: string;
  readonly terminal?: TerminalLabel;
}

/** All local subscriptions share one object, so neither it nor its value may be modified. */
export interface Message<Value = unknown, Topic extends string = string> {
  /** The address exactly as it was published. */
  readonly topic: Topic;
  readonly value: Value;
  /** Unix microseconds. */
  readonly timestamp: number;
  readonly headers: Headers;
  /** True for a retained message, false for a live one. */
  readonly retained: boolean;
  /** The publisher's name for the value's type. */
  readonly type: string | undefined;
  /** Present if it was published through a terminal, or by a router that has a name. */
  readonly sender: Sender | undefined;
}

export interface PublishOptions {
  /** Unix microseconds. Default now. It is passed on unchanged and never used for ordering. */
  timestamp?: number;
  headers?: Headers;
  type?: string;
  /** Does not send the message to other nodes. */
  local?: boolean;
  /** Overrides the router's wire format for this message. */
  serializer?: SerializerName;
}

export const NO_HEADERS: Headers = Object.freeze({});

/** Returns the current time in Unix microseconds, with millisecond resolution. */
export const timestamp = (): number => Date.now() * 1000;

/** Creates every `Message`, so that all have one hidden class. */
export function createMessage(
  topic: string,
  value: unknown,
  timestamp: number,
  headers: Headers,
  retained: boolean,
  type: string | undefined,
  sender: Sender | undefined,
): Message {
  return { topic, value, timestamp, headers, retained, type, sender };
}

/** Validates and copies `headers`, so that the caller may reuse its object. */
export function copyHeaders(headers: unknown): Headers {
  if (headers === undefined || headers === NO_HEADERS) return NO_HEADERS;
  if (!isDictionary(headers)) throw createArgumentError('headers', 'a plain object of strings', headers);
  const copy: Record<string, unknown> = { ...headers };
  for (const name in copy) {
    if (typeof copy[name] !== 'string') {
      throw createArgumentError(`The header ${describeValue(name)}`, 'a string', copy[name]);
    }
  }
  return copy as Headers;
}

const PUBLISH_KEYS = ['timestamp', 'headers', 'type', 'local', 'serializer'];

export function createMessageWithOptions(
  topic: string,
  value: unknown,
  options: PublishOptions,
  sender?: Sender,
): Message {
  checkKeys('publish', options, PUBLISH_KEYS);
  const { timestamp: time = timestamp(), headers, type, local } = options;
  if (!Number.isFinite(time)) throw createArgumentError('timestamp', 'a number of Unix microseconds', time);
  checkOptional('type', type, 'string');
  checkOptional('local', local, 'boolean');
  checkSerializerName(options.serializer);
  return createMessage(topic, value, time, copyHeaders(headers), false, type, sender);
}

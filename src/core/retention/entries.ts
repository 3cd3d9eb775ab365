import { LimitError } from '../../common/errors.js';
import { describeValue } from '../../common/validation.js';
import { createMessage, type Headers, type Message, NO_HEADERS, type Sender } from '../message.js';
import type { Entry } from './persistence.js';
import { decodeSnapshot, getSnapshotSize, type Snapshot, snapshotToString, takeSnapshot } from './snapshot.js';
import { getTopicKey } from './topic-key.js';

/** The fields of a message other than its topic key, value and timestamp. */
interface Details {
  /** Present only if it differs from the topic key. */
  topic?: string;
  headers?: Headers;
  type?: string;
  sender?: Sender;
  /** The message was published with `local`, so it is not replayed to other nodes. */
  local?: true;
}

/** Encodes messages as entries that share no memory with them. */
export class EntryEncoder {
  /** Consecutive messages often have the same details, which are then encoded once. */
  private lastDetails: Details = {};
  private lastEncodedDetails = '';

  constructor(private readonly maxMessageBytes: number) {}

  /** Throws if the value cannot be encoded or is too large. */
  encodeValue(topic: string, value: unknown): Snapshot {
    const snapshot = takeSnapshot(value);
    const sizeBytes = getSnapshotSize(snapshot);
    if (sizeBytes <= this.maxMessageBytes) return snapshot;
    const reason = `The value for ${describeValue(topic)} is ${sizeBytes} bytes; the maximum is ${this.maxMessageBytes}`;
    throw new LimitError('maxMessageBytes', reason);
  }

  encodeMessage(message: Message, local: boolean): Entry {
    const value = this.encodeValue(message.topic, message.value);
    return { timestamp: message.timestamp, value, details: this.encodeDetails(message, local || undefined) };
  }

  private encodeDetails(message: Message, local: true | undefined): string {
    const { type, sender } = message;
    const topic = getTopicKey(message.topic) === message.topic ? undefined : message.topic;
    const headers = message.headers === NO_HEADERS ? undefined : message.headers;
    const { lastDetails } = this;
    if (
      topic !== lastDetails.topic ||
      headers !== lastDetails.headers ||
      type !== lastDetails.type ||
      sender !== lastDetails.sender ||
      local !== lastDetails.local
    ) {
      const details = { topic, headers, type, sender, local };
      const present = Object.entries(details).filter(([, detail]) => detail !== undefined);
      this.lastEncodedDetails =
        present.length === 0 ? '' : snapshotToString(this.encodeValue(message.topic, Object.fromEntries(present)));
      this.lastDetails = details;
    }
    return this.lastEncodedDetails;
  }
}

export const isShared = ({ details }: Entry): boolean => !details || !(decodeSnapshot(details) as Details).local;

export function decodeMessage(key: string, { timestamp, value, details }: Entry): Message {
  const { topic = key, headers = NO_HEADERS, type, sender } = (details ? decodeSnapshot(details) : {}) as Details;
  return createMessage(topic, decodeSnapshot(value), timestamp, headers, true, type, sender);
}

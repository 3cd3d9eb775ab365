import { isUint8Array } from 'node:util/types';
import { crc32 } from 'node:zlib';
import { ErrorThrottle } from '../common/error-throttle.js';
import { HotrailError } from '../common/errors.js';
import { convertKeyToString, getProperty } from '../common/message-key.js';
import { describeValue } from '../common/validation.js';
import type { Message } from '../core/message.js';
import { createMismatchError, type StreamMetadata } from './config.js';
import type { StreamContext } from './context.js';
import type { KeyFunction } from './options.js';

/** Part of the stored format: the CRC-32 of the key's bytes, or of its text in UTF-8, modulo `partitionCount`. */
export function getPartition(key: unknown, partitionCount: number): number {
  return crc32(typeof key === 'string' || isUint8Array(key) ? key : convertKeyToString(key)) % partitionCount;
}

/** Chooses the partition of each message of one stream. */
export class Partitioner {
  private keyFunction: KeyFunction | undefined = undefined;
  private readonly missingKeyThrottle = new ErrorThrottle();
  private readonly context: StreamContext;
  private readonly storedKey: StreamMetadata['key'];
  private readonly partitionCount: number;

  constructor(context: StreamContext, storedKey: StreamMetadata['key']) {
    this.context = context;
    this.storedKey = storedKey;
    this.partitionCount = context.log.config.partitionCount;
  }

  /** A function cannot be stored, so each router that publishes supplies it. */
  setKeyFunction(keyFunction: KeyFunction): void {
    this.keyFunction ??= keyFunction;
    if (String(keyFunction) === String(this.keyFunction)) return;
    throw createMismatchError(this.context.name, 'is already open in this router with another key function');
  }

  selectPartition(message: Message): number {
    return getPartition(this.getKey(message) ?? this.replaceMissingKey(message), this.partitionCount);
  }

  /** Throws what `selectPartition` would throw, and counts nothing. */
  checkKey(message: Message): void {
    const key = this.getKey(message);
    if (typeof key !== 'string') convertKeyToString(key);
  }

  private getKey(message: Message): unknown {
    const { storedKey, keyFunction } = this;
    if (storedKey === null) return message.topic;
    if (storedKey !== true) return getProperty(message.value, storedKey);
    if (keyFunction !== undefined) return keyFunction(message);
    throw createMismatchError(this.context.name, 'has a function as its key; pass it to openStream() to publish');
  }

  private replaceMissingKey(message: Message): string {
    const { context, storedKey } = this;
    context.counters.missingKeys++;
    if (this.missingKeyThrottle.allow()) {
      const key = storedKey === true ? 'from the key function' : describeValue(storedKey);
      const reason = `A message on ${describeValue(message.topic)} for stream '${context.name}' has no key ${key}`;
      const error = new HotrailError('ERR_STREAM_KEY_MISSING', `${reason}, so its topic is used as the key`);
      // Deferred, because `onError` may append to this stream or close the router.
      queueMicrotask(() => context.report(error));
    }
    return message.topic;
  }
}

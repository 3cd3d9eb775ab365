import { lookup } from 'node:dns/promises';
import { setImmediate as nextIteration } from 'node:timers/promises';
import { isUint8Array } from 'node:util/types';
import { ChannelError } from '../../channels/udp/errors.js';
import { ENDPOINT_KEYS, type EndpointOptions, formatEndpoint, parseEndpoint } from '../../common/endpoint.js';
import { ClosedError, LimitError } from '../../common/errors.js';
import { checkInteger, checkKeys, checkOptional, createArgumentError } from '../../common/validation.js';
import type { Engine } from '../../engine/engine.js';
import { BATCH_BYTES, HEADER_BYTES, writeRecord } from '../../engine/kernels/record.js';
import type { Sender } from '../../engine/kernels/udp.js';
import { type AttributesInput, encode } from '../../lwes/encode.js';
import { Schema } from '../../lwes/schema/schema.js';
import { MAX_EVENT_BYTES } from '../../lwes/value-writer.js';

export interface EmitterOptions extends EndpointOptions {
  /** An IP address, or a host name, which is resolved once. Default 127.0.0.1. */
  ip?: string;
  /** The time to live of multicast datagrams, in hops. Default 1. */
  ttl?: number;
  /** Provides the types and defaults for `emit`, which then rejects events that do not conform. */
  schema?: Schema;
  /** The size of the send queue at which `emit` throws. Default 16 MiB. */
  maxQueueBytes?: number;
  /** Called for each batch that the operating system rejects. By default, it emits a process warning. */
  onError?(error: ChannelError): void;
}

export interface EmitterStats {
  /** Accepted by the operating system. */
  sent: number;
  /** In a batch that the operating system rejected, wholly or in part. */
  failed: number;
  waiting: number;
}

interface Batch {
  bytes: Buffer;
  length: number;
  count: number;
}

const HIGH_WATER_BATCHES = 2;
/** The last label of a host name starts with a letter, which excludes mistyped addresses such as 10.0.1. */
const HOST_NAME = /^(?:[\w-]{1,63}\.){0,126}[a-z][\w-]{0,62}\.?$/i;

/** Returns `host` unchanged unless it is a host name. IPv4 is preferred, because listeners default to it. */
async function resolveHost(host: string | undefined): Promise<string | undefined> {
  if (typeof host !== 'string' || !HOST_NAME.test(host)) return host;
  try {
    return (await lookup(host, { order: 'ipv4first' })).address;
  } catch (error) {
    throw new ChannelError(`resolve the host name ${host}`, error);
  }
}

/** Sends events over UDP. Those that are emitted in one tick are sent as a batch. */
export class Emitter implements AsyncDisposable {
  readonly #sender: Sender;
  readonly #target: string;
  readonly #maxBatches: number;
  readonly #onError: (error: ChannelError) => void;
  readonly #queue: Batch[] = [];
  readonly #stats: EmitterStats = { sent: 0, failed: 0, waiting: 0 };
  #schema: Schema | undefined;
  #freeBuffer: Buffer | undefined;
  #sending: Promise<void> | undefined;
  #failure: ChannelError | undefined;
  #closed: Promise<void> | undefined;

  private constructor(sender: Sender, target: string, maxBatches: number, onError: (error: ChannelError) => void) {
    this.#sender = sender;
    this.#target = target;
    this.#maxBatches = maxBatches;
    this.#onError = onError;
  }

  static async open(engine: Engine, options: EmitterOptions): Promise<Emitter> {
    checkKeys('lwes.createEmitter', options, [...ENDPOINT_KEYS, 'ttl', 'schema', 'maxQueueBytes', 'onError']);
    const { ttl = 1, maxQueueBytes = 16 * 2 ** 20, onError = (error) => process.emitWarning(error) } = options;
    if (options.schema !== undefined && !(options.schema instanceof Schema)) {
      throw createArgumentError('schema', 'a Schema from lwes.loadSchema or lwes.parseSchema', options.schema);
    }
    checkOptional('onError', onError, 'function');
    const ip = await resolveHost(options.ip);
    const endpoint = { ...parseEndpoint({ ...options, ip }, 1), ttl: checkInteger('ttl', ttl, 0, 255) };
    const maxBatches = Math.floor(checkInteger('maxQueueBytes', maxQueueBytes, 4 * BATCH_BYTES) / BATCH_BYTES);
    const target = formatEndpoint(endpoint.ip, endpoint.port);
    const sender = await engine.udp.openSender(endpoint).catch((error) => {
      throw new ChannelError(`send to ${target}`, error);
    });
    const emitter = new Emitter(sender, target, maxBatches, onError);
    emitter.#schema = options.schema;
    return emitter;
  }

  /** Returns false when the caller should `await flush()`. */
  emit(name: string, attrs?: AttributesInput): boolean {
    return this.send(this.#schema ? this.#schema.encode(name, attrs) : encode(name, attrs));
  }

  /** As `emit`, for an encoded datagram. The bytes are copied. */
  send(datagram: Uint8Array): boolean {
    if (this.#closed) throw new ClosedError('The emitter');
    if (!isUint8Array(datagram) || datagram.length > MAX_EVENT_BYTES) {
      throw createArgumentError('datagram', `a Buffer of at most ${MAX_EVENT_BYTES} bytes`, datagram);
    }
    const batch = this.#getWritableBatch(HEADER_BYTES + datagram.length);
    batch.length = writeRecord(batch.bytes, batch.length, datagram);
    batch.count++;
    this.#stats.waiting++;
    this.#sending ??= this.#sendAll();
    return this.#queue.length < HIGH_WATER_BATCHES;
  }

  /** Resolves when all earlier events have been sent. Rejects if any has failed since the previous flush. */
  async flush(): Promise<void> {
    await this.#sending;
    // A send can complete synchronously, and a loop of `emit` and `flush` must not starve timers and sockets.
    await nextIteration();
    const failure = this.#failure;
    this.#failure = undefined;
    if (failure) throw failure;
  }

  stats(): EmitterStats {
    return { ...this.#stats };
  }

  /** Flushes first. */
  close(): Promise<void> {
    this.#closed ??= this.flush().finally(() => this.#sender.close());
    return this.#closed;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #getWritableBatch(byteCount: number): Batch {
    const last = this.#queue.at(-1);
    if (last && last.length + byteCount <= BATCH_BYTES) return last;
    if (this.#queue.length >= this.#maxBatches) {
      const reason = `The send queue is full at ${this.#maxBatches * BATCH_BYTES} bytes`;
      throw new LimitError('maxQueueBytes', `${reason}; await flush() when emit returns false`);
    }
    const batch = { bytes: this.#freeBuffer ?? Buffer.allocUnsafeSlow(BATCH_BYTES), length: 0, count: 0 };
    this.#freeBuffer = undefined;
    this.#queue.push(batch);
    return batch;
  }

  async #sendAll(): Promise<void> {
    // Yields first, so that the caller's synchronous loop can fill the batch.
    await undefined;
    for (let batch = this.#queue.shift(); batch; batch = this.#queue.shift()) {
      try {
        await this.#sender.send(batch.bytes.subarray(0, batch.length));
        this.#stats.sent += batch.count;
        this.#freeBuffer = batch.bytes;
      } catch (cause) {
        this.#stats.failed += batch.count;
        this.#failure = new ChannelError(`send to ${this.#target}`, cause);
        process.nextTick(this.#onError, this.#failure);
      }
      this.#stats.waiting -= batch.count;
    }
    this.#sending = undefined;
  }
}

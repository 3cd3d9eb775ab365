import { isIPv4 } from 'node:net';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { isUint8Array } from 'node:util/types';
import { constants, gzip } from 'node:zlib';
import { asDataView, copyUnpooled } from '../../common/bytes.js';
import { ClosedError, getErrorCode, getErrorMessage, LimitError } from '../../common/errors.js';
import { checkInteger, createArgumentError } from '../../common/validation.js';
import { getRecordLength, HEADER_BYTES, MAX_DATAGRAM_BYTES, packBatch } from '../../engine/kernels/record.js';
import { EventView, hasReceipt } from '../view.js';
import { JournalError } from './errors.js';
import { JournalFiles } from './files.js';
import { ENTRY_HEADER_BYTES, toEntryHeader } from './format.js';
import { type JournalOptions, type JournalSettings, parseOptions } from './options.js';
import type { JournalRecord } from './reader.js';

/** Each block is a complete gzip member, so the file is valid after a crash, and blocks compress in parallel. */
const BLOCK_BYTES = 256 * 1024;
const MAX_BLOCK_AGE_MS = 100;
const HIGH_WATER_BYTES = 4 * 2 ** 20;
const MAX_BACKLOG_BYTES = 64 * 2 ** 20;
/** On events, zlib's default level takes twice as long for a file that is a little smaller. */
const GZIP_LEVEL = 2;
/** The default size of libuv's thread pool. Each compression allocates 256 KiB regardless of its block size. */
const MAX_COMPRESSIONS = 4;
/** The promises and closures of one queued disk operation, which can exceed the size of its block. */
const OPERATION_OVERHEAD_BYTES = 1024;
const MAX_TIME = 2 ** 43;

const compress = promisify(gzip);

export type JournalInput = Uint8Array | EventView | (Partial<Omit<JournalRecord, 'bytes'>> & { bytes: Uint8Array });

export class JournalWriter {
  readonly #path: string;
  readonly #settings: JournalSettings;
  readonly #files: JournalFiles;
  readonly #block = Buffer.allocUnsafe(BLOCK_BYTES);
  readonly #blockView = asDataView(this.#block);
  readonly #compressions: Promise<unknown>[] = new Array(MAX_COMPRESSIONS).fill(Promise.resolve());
  #blockSize = 0;
  #fileSize = 0;
  #backlogBytes = 0;
  #lastOperation: Promise<void> = Promise.resolve();
  #blockTimer: NodeJS.Timeout | undefined;
  #rotationTimer: NodeJS.Timeout | undefined;
  #failure: Error | undefined;
  #closing: Promise<void> | undefined;
  /** The number of accepted records. */
  records = 0;

  private constructor(path: string, settings: JournalSettings) {
    this.#path = path;
    this.#settings = settings;
    this.#files = new JournalFiles(path, settings.gzip);
  }

  static async create(file: string | URL, options: JournalOptions = {}): Promise<JournalWriter> {
    const path = file instanceof URL ? fileURLToPath(file) : file;
    if (typeof path !== 'string') throw createArgumentError('path', 'a string or URL', path);
    const settings = parseOptions(path, options);
    const writer = new JournalWriter(path, settings);
    try {
      const orphanedPath = settings.rotates ? await writer.#files.finishOrphanedFile() : undefined;
      if (orphanedPath) settings.onRotate?.(orphanedPath);
      await writer.#files.open();
    } catch (cause) {
      throw writer.#wrapError(cause);
    }
    writer.#scheduleRotation();
    return writer;
  }

  /** Returns `false` when the caller should `await flush()`. */
  write(input: JournalInput): boolean {
    const record = createRecord(input);
    const { siteId = this.#settings.siteId } = input as Partial<JournalRecord>;
    return this.writeBatch(record, checkInteger('siteId', siteId, 0, 65_535));
  }

  /** As `write`, for a batch of concatenated records. */
  writeBatch(batch: Uint8Array, siteId = this.#settings.siteId): boolean {
    this.#checkOpen();
    if (this.#backlogBytes > MAX_BACKLOG_BYTES) {
      const reason = `${this.#path} has ${this.#backlogBytes} unwritten bytes, more than ${MAX_BACKLOG_BYTES}`;
      throw new LimitError('journal backlog', `${reason}; await flush() when write returns false`);
    }
    const view = asDataView(batch);
    const { rotateBytes, rotatePrefix, reversed } = this.#settings;
    const entryOptions = { reversed, siteId };
    for (let offset = 0; offset < batch.length; offset += getRecordLength(batch, offset)) {
      const datagram = batch.subarray(offset + HEADER_BYTES, offset + getRecordLength(batch, offset));
      const size = ENTRY_HEADER_BYTES + datagram.length;
      if (this.#fileSize + size > rotateBytes) this.#rotate();
      if (this.#blockSize + size > BLOCK_BYTES) this.#endBlock();
      toEntryHeader(view, offset, this.#blockView, this.#blockSize, entryOptions);
      this.#block.set(datagram, this.#blockSize + ENTRY_HEADER_BYTES);
      this.#blockSize += size;
      this.#fileSize += size;
      this.records++;
      if (rotatePrefix?.every((byte, index) => datagram[index] === byte)) this.#rotate();
    }
    this.#blockTimer ??= setTimeout(() => this.#endBlock(), MAX_BLOCK_AGE_MS);
    return this.#backlogBytes < HIGH_WATER_BYTES;
  }

  /** Resolves when every earlier record has been written to the operating system, and so survives a process crash. */
  async flush(): Promise<void> {
    this.#endBlock();
    await this.#lastOperation;
    if (this.#failure) throw this.#failure;
  }

  /** Rotates the active file, unless it is empty. */
  async rotate(): Promise<void> {
    this.#checkOpen();
    this.#rotate();
    await this.flush();
  }

  /** Writes the remaining records and syncs them to disk. With a rotation option, also rotates the last file. */
  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #close(): Promise<void> {
    clearTimeout(this.#rotationTimer);
    this.#endBlock();
    this.#enqueue(() => (this.#settings.rotates ? this.#finishFile() : this.#files.close()));
    await this.#lastOperation;
    if (!this.#failure) return;
    await this.#files.close().catch(() => {});
    throw this.#failure;
  }

  #checkOpen(): void {
    if (this.#failure) throw this.#failure;
    if (this.#closing) throw new ClosedError('The journal');
  }

  #endBlock(): void {
    clearTimeout(this.#blockTimer);
    this.#blockTimer = undefined;
    const size = this.#blockSize;
    if (size === 0) return;
    const block = copyUnpooled(this.#block.subarray(0, size));
    const bytes = this.#settings.gzip ? this.#compress(block) : block;
    this.#blockSize = 0;
    this.#enqueue(async () => this.#files.append(await bytes), size);
  }

  #compress(block: Buffer): Promise<Buffer> {
    const options = { level: GZIP_LEVEL, chunkSize: Math.max(block.length, constants.Z_MIN_CHUNK) };
    // zlib's output is a slice of a larger buffer.
    const compressed = (this.#compressions.shift() as Promise<unknown>)
      .then(() => compress(block, options))
      .then(copyUnpooled);
    this.#compressions.push(compressed.catch(() => {}));
    return compressed;
  }

  #rotate(): void {
    if (this.#fileSize === 0) return;
    this.#endBlock();
    this.#fileSize = 0;
    this.#enqueue(() => this.#finishFile());
  }

  async #finishFile(): Promise<void> {
    const finished = await this.#files.finish();
    if (finished) this.#settings.onRotate?.(finished);
  }

  #scheduleRotation(now = Date.now()): void {
    if (this.#settings.rotateSeconds === undefined) return;
    const period = this.#settings.rotateSeconds * 1000;
    const due = now - (now % period) + period;
    this.#rotationTimer = setTimeout(() => {
      // A timer can fire a little early by the wall clock, and would then rotate twice.
      const fired = Date.now();
      if (fired >= due) this.#rotate();
      this.#scheduleRotation(fired);
    }, due - now).unref();
  }

  /**
   * Runs `operation` after the earlier ones. Skips it after a failure, because the file may end in a partial record.
   */
  #enqueue(operation: () => Promise<void>, blockBytes = 0): void {
    this.#backlogBytes += OPERATION_OVERHEAD_BYTES + blockBytes;
    this.#lastOperation = this.#lastOperation.then(async () => {
      try {
        if (!this.#failure) await operation();
      } catch (cause) {
        this.#failure = this.#wrapError(cause);
        this.#settings.onError?.(this.#failure);
      }
      this.#backlogBytes -= OPERATION_OVERHEAD_BYTES + blockBytes;
    });
  }

  #wrapError(cause: unknown): JournalError {
    return getErrorCode(cause) === 'EEXIST'
      ? new JournalError(`${this.#path} exists, and a journal is never overwritten; choose another name`, { cause })
      : new JournalError(`${this.#path} cannot be written: ${getErrorMessage(cause)}`, { cause });
  }
}

function createRecord(input: JournalInput): Uint8Array {
  if (isUint8Array(input)) return createRecord({ bytes: input });
  if (input instanceof EventView) {
    const record = input.toRecord();
    return hasReceipt(record, 0) ? record : createRecord(input.bytes);
  }
  if (!isUint8Array(input?.bytes)) {
    throw createArgumentError('A journal record', 'a datagram, a view or { bytes }', input);
  }
  const { bytes, time = Date.now(), ip = '0.0.0.0', port = 0 } = input;
  checkInteger('The length of a datagram', bytes.length, 0, MAX_DATAGRAM_BYTES);
  if (!isIPv4(ip)) throw createArgumentError('ip', 'an IPv4 address', ip);
  // An empty datagram with time 0 would be read as corruption.
  return packBatch([bytes], {
    time: checkInteger('time', time, bytes.length === 0 ? 1 : 0, MAX_TIME) * 1000,
    address: ip.split('.').map(Number),
    port: checkInteger('port', port, 0, 65_535),
  });
}

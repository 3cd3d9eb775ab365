import { AsyncLocalStorage } from 'node:async_hooks';
import { isStreamError } from '../transports/stream-log.js';
import type { StreamWriter } from './writer.js';

const currentScope = new AsyncLocalStorage<AppendScope>();

/** For a consumer of `writer`'s own stream, which has to continue for that stream to stop being full. */
async function waitUnlessFull(writer: StreamWriter, count: number): Promise<void> {
  try {
    await writer.waitUntilDurable(count, (error) => isStreamError(error, 'ERR_STREAM_FULL'));
  } catch (error) {
    if (!isStreamError(error, 'ERR_STREAM_FULL')) throw error;
  }
}

/**
 * The appends made by one call of a stream's handler, which must be durable before its messages are acknowledged.
 * Waiting for every append of the router instead would deadlock a full stream with its own consumer.
 */
export class AppendScope {
  private readonly acceptedCounts = new Map<StreamWriter, number>();
  /** How many messages `source` had accepted at the last `addConcurrent`. */
  private concurrentSourceCount = 0;
  private readonly source: StreamWriter;

  /** `source` is the writer of the stream that is being consumed. */
  constructor(source: StreamWriter) {
    this.source = source;
  }

  /** Adds the latest message of `writer` to the scope of the running handler, if there is one. */
  static trackAppend(writer: StreamWriter): void {
    currentScope.getStore()?.add(writer);
  }

  /** Flushes `writer` for `router.flush()`. Others' appends to a full stream do not fail that stream's own handler. */
  static flushWriter(writer: StreamWriter): Promise<void> | undefined {
    const scope = currentScope.getStore();
    const isOwnStream = scope?.source === writer && !scope.acceptedCounts.has(writer);
    return isOwnStream ? waitUnlessFull(writer, writer.acceptedCount) : writer.flush();
  }

  /** Adds every message that `writer` has accepted so far. */
  add(writer: StreamWriter): void {
    this.acceptedCounts.set(writer, writer.acceptedCount);
  }

  /** The same, for messages that the consumer may or may not have appended itself. */
  addConcurrent(writer: StreamWriter): void {
    if (writer === this.source) this.concurrentSourceCount = writer.acceptedCount;
    else this.add(writer);
  }

  run<Result>(action: () => Result): Result {
    return currentScope.run(this, action);
  }

  /** Rejects if a writer gives up its messages. A full stream only delays it. */
  async waitUntilDurable(): Promise<void> {
    for (const [writer, count] of this.acceptedCounts) await writer.waitUntilDurable(count);
    if (this.concurrentSourceCount > 0) await waitUnlessFull(this.source, this.concurrentSourceCount);
  }
}

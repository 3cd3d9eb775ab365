import { createLoopResult, getCallerId } from '../core/awaiter.js';
import type { GroupConsumer } from './group/consumer.js';
import type { IteratorExecutor } from './group/iterator-executor.js';

/** One member of a consumer group. */
export class StreamSubscription implements Disposable, AsyncDisposable {
  readonly pattern: string;
  readonly group: string;
  readonly name: string | undefined;
  readonly #consumer: GroupConsumer;

  constructor(consumer: GroupConsumer) {
    ({ pattern: this.pattern, group: this.group, name: this.name } = consumer.settings);
    this.#consumer = consumer;
  }

  /** Resolves when the group exists and this member has joined it. */
  get ready(): Promise<void> {
    return this.#consumer.ready.promise;
  }

  /** Resolves when the member has left. Rejects if an error ended it, such as the deletion of its stream or group. */
  get closed(): Promise<void> {
    return this.#consumer.closed.promise;
  }

  get active(): boolean {
    return this.#consumer.isActive;
  }

  /** Messages whose call succeeded. */
  get delivered(): number {
    return this.#consumer.member?.deliveredCount ?? 0;
  }

  /** Messages in failed calls, once for each attempt. */
  get failed(): number {
    return this.#consumer.member?.failedCount ?? 0;
  }

  /** Messages that have been fetched and not yet acknowledged. */
  get queued(): number {
    return this.#consumer.member?.bufferedCount ?? 0;
  }

  /** Starts no more calls. Resolves when the running ones are acknowledged and the partitions are released. */
  unsubscribe(): Promise<void> {
    return this.#consumer.unsubscribe();
  }

  [Symbol.dispose](): void {
    this.#consumer.leave();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.unsubscribe();
  }
}

/** A member that is read with `for await`. Asking for an item acknowledges the previous one. */
export class StreamIterator<Item> extends StreamSubscription implements AsyncIterableIterator<Item, undefined> {
  readonly #executor: IteratorExecutor;

  constructor(consumer: GroupConsumer, executor: IteratorExecutor) {
    super(consumer);
    this.#executor = executor;
  }

  async next(): Promise<IteratorResult<Item, undefined>> {
    const result = await this.#executor.items.next();
    return result.done ? result : createLoopResult(result.value as Item, this.#executor.loopFunctionId);
  }

  /** Leaves the group. The current item stays unacknowledged, and is charged no attempt. */
  async return(): Promise<IteratorReturnResult<undefined>> {
    this.#executor.loopFunctionId = undefined;
    await this.unsubscribe();
    await this.#executor.items.return(undefined);
    return { done: true, value: undefined };
  }

  [Symbol.asyncIterator](): this {
    this.#executor.loopFunctionId = getCallerId(StreamIterator.prototype[Symbol.asyncIterator]);
    return this;
  }
}

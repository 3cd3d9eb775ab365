import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { addAbortCallback } from '../../common/abort.js';
import { ROOT_CONTEXT } from '../../common/async-context.js';
import { createDeferred } from '../../common/deferred.js';
import { ClosePromise } from '../../core/lifecycle/close-promise.js';
import { retryWhileUnavailable } from '../backoff.js';
import type { StreamContext } from '../context.js';
import { RecordDecoder } from '../record-decoder.js';
import type { StreamWriter } from '../writer.js';
import type { Executor } from './executor.js';
import { Member, type MemberHost, type MemberSettings, openGroup } from './member.js';
import { waitForGroupPosition } from './progress.js';

const OUTAGE_POLL_MS = 100;

/** The stream that a consumer reads. */
export interface ConsumerHost {
  readonly context: StreamContext;
  readonly writer: StreamWriter;
  /** Each consumer is in this set from `start` until it has ended. */
  readonly consumers: Set<GroupConsumer>;
}

/** The lifecycle of one subscription to a stream: it opens the group, runs a member, and ends its executor. */
export class GroupConsumer implements MemberHost {
  readonly settings: MemberSettings;
  readonly decoder: RecordDecoder;
  readonly writer: StreamWriter;
  readonly ready = createDeferred();
  /** Rejects with the error that ended it, if there was one. */
  readonly closed = createDeferred();
  /** Resolves when `closed` settles. */
  readonly ended = createDeferred();
  executor!: Executor;
  member: Member | undefined = undefined;
  private failure: Error | undefined = undefined;
  private readonly ending = new AbortController();
  private readonly host: ConsumerHost;

  /** Throws if the pattern is malformed or past a limit. */
  constructor(host: ConsumerHost, settings: MemberSettings) {
    this.host = host;
    this.writer = host.writer;
    this.settings = settings;
    this.decoder = new RecordDecoder(host.context, settings.pattern);
  }

  get isActive(): boolean {
    return !this.ending.signal.aborted;
  }

  start(executor: Executor, signal: AbortSignal | undefined): void {
    this.executor = executor;
    this.host.consumers.add(this);
    if (signal?.aborted) this.leave();
    else if (signal) void this.ended.promise.then(addAbortCallback(signal, () => this.leave()));
    void ROOT_CONTEXT.runInAsyncScope(this.run, this);
  }

  wake(): void {
    this.member?.wake();
  }

  onJoin(): void {
    this.ready.resolve();
  }

  /** Starts no more calls, except for a partial batch with `flushesBatch`, and leaves when the running ones end. */
  leave(flushesBatch = false): void {
    const { isActive } = this;
    this.ending.abort();
    if (isActive) this.member?.leave(flushesBatch && !this.executor.isDetached);
    if (this.executor.isDetached) this.member?.interruptCalls();
  }

  /** Leaves, and returns a promise for the end, which does not make one of its own calls wait for itself. */
  unsubscribe(): Promise<void> {
    this.leave();
    return new ClosePromise(this.ended.promise, () => this.findAwaiter() !== undefined);
  }

  /** Stops waiting for the call that awaits the async function from which this is called, and leaves it unacknowledged. */
  releaseAwaiter(): void {
    this.findAwaiter()?.();
  }

  /** Ends without another write to the group. With `failure`, that is the error that ends it. */
  stop(failure?: Error): void {
    if (this.isActive) this.failure = failure;
    this.ending.abort();
    this.member?.stop();
  }

  /** Returns the function that interrupts the awaiting call, if there is one. */
  private findAwaiter(): (() => void) | undefined {
    const { member, executor } = this;
    return executor.isAwaiter?.() ? () => member?.interruptCalls() : member?.findAwaitingCall()?.interrupt;
  }

  private async runMember(): Promise<void> {
    const { settings, executor } = this;
    const { context } = this.host;
    const { signal } = this.ending;
    const document = await retryWhileUnavailable(() => openGroup(context, settings), context.report, signal);
    if (executor.ready && !signal.aborted) await Promise.race([executor.ready, once(signal, 'abort')]);
    const findEnd = () => context.log.findPosition(Infinity);
    const endPosition = settings.follow ? Infinity : await retryWhileUnavailable(findEnd, context.report, signal);
    signal.throwIfAborted();
    this.member = new Member(context, this, document);
    if (!settings.follow) {
      waitForGroupPosition(context, settings.group, endPosition, signal).then(
        () => this.leave(),
        (error) => this.isActive && this.stop(error),
      );
    }
    await this.member.run(endPosition);
  }

  /** An operation of the log waits seconds for a connection, which a member that is leaving may not need. */
  private async waitUntilIdleInOutage(): Promise<void> {
    const { context, consumers } = this.host;
    if (this.isActive) await once(this.ending.signal, 'abort');
    do await sleep(OUTAGE_POLL_MS, undefined, { ref: false });
    while (consumers.has(this) && !(context.isDisconnected() && (this.member?.stopIfIdle() ?? true)));
  }

  private async run(): Promise<void> {
    const { settings, executor } = this;
    const { context, consumers } = this.host;
    const { signal } = this.ending;
    try {
      await Promise.race([this.runMember(), this.waitUntilIdleInOutage()]);
    } catch (error) {
      if (error !== signal.reason) this.failure ??= error as Error;
    }
    const { failure } = this;
    this.ending.abort();
    if (failure) context.report(failure, { pattern: settings.pattern, name: settings.name });
    await executor.close?.(failure)?.catch(context.report);
    consumers.delete(this);
    for (const { resolve, reject } of [this.ready, this.closed]) failure ? reject(failure) : resolve();
    this.ended.resolve();
  }
}

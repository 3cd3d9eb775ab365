import { getErrorCode, getErrorMessage } from '../../common/errors.js';
import { describeValue } from '../../common/validation.js';
import { findAwaiter } from '../../core/awaiter.js';
import type { Headers, Message } from '../../core/message.js';
import { StreamError } from '../../transports/stream-log.js';
import { AppendScope } from '../append-scope.js';
import { type StreamContext, sumBy } from '../context.js';
import type { Entry, RecordDecoder, StreamMessage } from '../record-decoder.js';
import { resolveStart, type StartPosition } from '../start-position.js';
import type { StreamWriter } from '../writer.js';
import { type GroupDocument, updateGroup } from './document.js';
import type { Executor } from './executor.js';
import { Fetcher } from './fetcher.js';
import { Membership } from './membership.js';
import { Partition } from './partition.js';
import { type RunningCall, Scheduler, type SchedulerHost, type SchedulerSettings } from './scheduler.js';
import { createGroupState } from './state.js';

const MAX_ERROR_LENGTH = 1024;

export interface MemberSettings extends SchedulerSettings {
  readonly group: string;
  readonly name?: string;
  readonly pattern: string;
  readonly from: StartPosition;
  readonly follow: boolean;
  /** `Infinity` if failed calls are retried without end. */
  readonly maxAttempts: number;
  /** Appends to the dead-letter stream. Required if `maxAttempts` is finite. */
  readonly appendDeadLetter: ((message: StreamMessage) => void) | undefined;
}

export interface MemberHost {
  readonly settings: MemberSettings;
  readonly decoder: RecordDecoder;
  readonly executor: Executor;
  /** The router's writer for the same stream. */
  readonly writer: StreamWriter;
  /** Called after each write to the group, the first of which joins it. */
  onJoin(): void;
  leave(): void;
}

/** Returns the group's document, and creates the group at `settings.from` if it does not exist. */
export async function openGroup(context: StreamContext, settings: MemberSettings): Promise<GroupDocument> {
  const { log, name } = context;
  const { group, pattern, from } = settings;
  const document = (await updateGroup(log, name, group, async (state) =>
    state ? undefined : createGroupState(pattern, log.config.partitionCount, await resolveStart(context, from)),
  )) as GroupDocument;
  if (document.state.pattern === pattern) return document;
  const patterns = `has the pattern ${describeValue(document.state.pattern)}, not ${describeValue(pattern)}`;
  throw new StreamError('ERR_STREAM_MISMATCH', name, `Group '${group}' of stream '${name}' ${patterns}`);
}

/** One member of a consumer group: it connects the membership, the fetcher and the scheduler. */
export class Member implements SchedulerHost {
  /** Messages that were acknowledged after a successful call. */
  deliveredCount = 0;
  /** Messages in failed calls, once for each attempt. */
  failedCount = 0;
  private readonly context: StreamContext;
  private readonly settings: MemberSettings;
  private readonly host: MemberHost;
  private readonly partitions: Partition[];
  private readonly membership: Membership;
  private readonly fetcher: Fetcher;
  private readonly scheduler: Scheduler;

  constructor(context: StreamContext, host: MemberHost, document: GroupDocument) {
    const { settings, decoder, executor } = host;
    const { concurrency = settings.concurrency } = executor;
    const partitions = document.state.partitions.map((_, index) => new Partition(index, settings.maxAttempts));
    this.context = context;
    this.settings = settings;
    this.host = host;
    this.partitions = partitions;
    this.scheduler = new Scheduler(this, { ...settings, concurrency }, partitions, executor);
    this.fetcher = new Fetcher(context, partitions, decoder, settings.batch?.size ?? 0, () => this.onProgress());
    this.membership = new Membership(context, settings.group, document, partitions, () => {
      host.onJoin();
      this.wake();
    });
  }

  get hasLease(): boolean {
    return this.membership.hasLease;
  }

  get isPaused(): boolean {
    return this.context.isPaused();
  }

  get runningMessageCount(): number {
    return sumBy([...this.scheduler.calls], (call) => call.messageCount);
  }

  get uncommittedCount(): number {
    return this.membership.uncommittedCount;
  }

  /** Messages that have been fetched and not yet acknowledged. */
  get bufferedCount(): number {
    return sumBy(this.partitions, (partition) => partition.bufferedCount);
  }

  /**
   * Delivers the records before `endPosition`. Resolves when the member has left or stopped. Rejects if the stream or
   * the group is deleted or cannot be read.
   */
  async run(endPosition: number): Promise<void> {
    this.fetcher.endPosition = endPosition;
    const fetching = this.fetcher.run();
    // A member with a newer Hotrail may be able to continue.
    fetching.catch(() => this.host.leave());
    try {
      await this.membership.run();
    } finally {
      this.stop();
    }
    await fetching;
  }

  /** Looks for messages to fetch and to deliver. */
  wake(): void {
    this.fetcher.refresh();
    this.scheduler.wake();
  }

  /** Waits for the running calls, commits them, and releases the partitions. See `Scheduler.stop` for `flushesBatch`. */
  leave(flushesBatch: boolean): void {
    this.fetcher.stop();
    this.scheduler.stop(flushesBatch);
    this.membership.leave();
  }

  interruptCalls(): void {
    this.scheduler.interruptCalls();
  }

  /** Makes a member that is leaving stop waiting for its calls, which are charged no attempt. */
  abandon(): void {
    this.scheduler.abandon();
  }

  /** Returns the running call, if there is one, that awaits the async function from which this is called. */
  findAwaitingCall(): RunningCall | undefined {
    return findAwaiter(Array.from(this.scheduler.calls, (call) => [call, call.ended]));
  }

  createScope(): AppendScope {
    return new AppendScope(this.host.writer);
  }

  /** Ends `run` without another write to the group's document. */
  stop(): void {
    this.fetcher.stop();
    this.scheduler.stop(false);
    this.membership.stop();
  }

  /** See `Membership.stopIfIdle`. */
  stopIfIdle(): boolean {
    return this.membership.stopIfIdle();
  }

  writeDeadLetter(entry: Entry, attempts: number, error: unknown): void {
    const message = this.host.decoder.decodeMessage(entry, attempts);
    const code = getErrorCode(error);
    const reason =
      error === undefined ? 'The member that ran the last attempt crashed or left' : getErrorMessage(error);
    const headers: Headers = {
      ...message.headers,
      'hotrail-stream': this.context.name,
      'hotrail-group': this.settings.group,
      'hotrail-id': message.id,
      'hotrail-partition': String(message.partition),
      'hotrail-attempts': String(attempts),
      'hotrail-error': reason.slice(0, MAX_ERROR_LENGTH),
      ...(typeof code === 'string' && { 'hotrail-error-code': code }),
    };
    this.settings.appendDeadLetter?.({ ...message, headers });
  }

  onAcknowledge(messageCount: number, isDeadLetter: boolean): void {
    this.membership.uncommittedCount += messageCount;
    if (isDeadLetter) this.membership.counters.deadLetters += messageCount;
    else this.deliveredCount += messageCount;
  }

  onFailure(error: unknown, firstEntry: Entry, messageCount: number, attempt: number): void {
    const code = getErrorCode(error);
    this.failedCount += messageCount;
    this.membership.counters.retries++;
    this.membership.lastError = {
      message: getErrorMessage(error).slice(0, MAX_ERROR_LENGTH),
      code: typeof code === 'string' ? code : undefined,
      time: Date.now(),
    };
    let message: Message | undefined;
    try {
      message = this.host.decoder.decodeMessage(firstEntry, attempt);
    } catch {
      // The failure that is reported is this same decode error.
    }
    this.context.report(error, { pattern: this.settings.pattern, name: this.settings.name, message });
  }

  onResult(): void {
    this.membership.requestAcknowledge();
    this.fetcher.refresh();
  }

  onProgress(): void {
    this.membership.requestCommit();
    this.fetcher.refresh();
  }
}

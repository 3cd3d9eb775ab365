import { EnvelopeKind } from '../codec/envelope.js';
import type { FrameReader } from '../codec/frame-reader.js';
import { packError } from '../codec/packed-error.js';
import { ClosedError } from '../common/errors.js';
import { describeValue } from '../common/validation.js';
import type { RouterCore } from '../core/core.js';
import type { Headers } from '../core/message.js';
import type { IncomingRequest, Request } from '../core/requests/incoming.js';
import { HANDLE_KEYS, parseHandleOptions } from '../core/requests/options.js';
import type { Handle } from '../core/requests/requests.js';
import { type Executor, NOT_STARTED, type Responder } from '../core/requests/responder.js';
import type { WorkerHandleOptions } from '../core/worker-options.js';
import { KeyHasher } from './keys.js';
import { parseThreadOptions, THREAD_KEYS, type ThreadSettings } from './options.js';
import type { ThreadPool } from './pool/pool.js';
import type { WorkerThread } from './pool/worker-thread.js';
import { createRequestMetadata, type ThreadRole } from './protocol/envelopes.js';
import { NO_KEY } from './protocol/limits.js';
import { type PoolClient, Workers } from './workers.js';

interface PendingCall {
  readonly id: number;
  readonly incoming: IncomingRequest;
  resolve(reply: unknown): void;
  reject(error: unknown): void;
}

const MAX_CONCURRENT_CALLS = 2 ** 20;

/** Runs a responder's requests on a pool of threads. */
class WorkerExecutor implements Executor, PoolClient {
  readonly role: ThreadRole;
  readonly ready: Promise<unknown>;
  readonly copiesValues = true;
  /** The router already counts unfinished requests. */
  readonly unfinished = 0;
  private readonly pool: ThreadPool;
  private readonly workers: Workers;
  private readonly keyHasher: KeyHasher;
  private readonly cancelFlags: Uint8Array;
  /** Indexed by slot, like `cancelFlags`. */
  private readonly calls: (PendingCall | undefined)[];
  private lastId = 0;
  /** The calls whose callers wait for a reply, which excludes jobs. */
  private awaitedCallCount = 0;
  private startFailure: unknown = undefined;

  constructor(
    private readonly core: RouterCore,
    private readonly responder: Responder,
    private readonly settings: ThreadSettings,
    private readonly key: WorkerHandleOptions['key'],
  ) {
    this.workers = Workers.of(core);
    this.keyHasher = new KeyHasher(key, (error) => this.onError(error));
    // At most half of the slots are in use, so `run` finds a free one quickly.
    this.cancelFlags = new Uint8Array(new SharedArrayBuffer(2 * responder.settings.concurrency));
    this.calls = new Array(this.cancelFlags.length);
    this.role = { ...this.workers.createRole('handle', responder.target), cancelFlags: this.cancelFlags };
    // The pool has no limits of its own: `isFull` bounds it, so it never rejects a request that has started.
    this.pool = this.workers.openPool(this, { ...settings, maxQueuedBytes: Infinity }, Infinity);
    this.ready = this.pool.ready;
    this.ready.then(
      () => responder.startQueued(),
      (error) => this.handleStartFailure(error),
    );
  }

  /** Also true while the module loads, so that requests stay at the broker, where another node can take them. */
  get isFull(): boolean {
    const { pool } = this;
    return (
      pool.inFlight.chargedBytes >= this.settings.maxQueuedBytes || (pool.isStarting && !!this.core.requests.forwarder)
    );
  }

  /**
   * A congested subscription may be awaiting a reply from these threads, so they must not stop as soon as their output
   * waits for it.
   */
  get maxHeldOutputBytes(): number {
    return this.awaitedCallCount > 0 ? this.settings.maxQueuedBytes : 0;
  }

  run(incoming: IncomingRequest): Promise<unknown> {
    if (this.pool.stopped) throw this.createStoppedError();
    const { value, request } = incoming;
    const key = this.getKeyHash(value, request);
    const metadata = createRequestMetadata(request, key, this.role);
    let id = ++this.lastId;
    while (this.calls[this.getSlot(id)] !== undefined) id = ++this.lastId;
    const slot = this.getSlot(id);
    this.cancelFlags[slot] = 0;
    this.pool.add(key, EnvelopeKind.Request, request.target, request.deadline, id, value, metadata);
    if (request.kind !== 'send' && this.awaitedCallCount++ === 0) this.pool.grantCredit();
    incoming.onCancel = () => Atomics.store(this.cancelFlags, slot, 1);
    return new Promise((resolve, reject) => {
      this.calls[slot] = { id, incoming, resolve, reject };
    });
  }

  close(): Promise<void> {
    this.keyHasher.reportIfMissing();
    return this.workers.closePool(this.pool);
  }

  onStarted(): void {}

  onFailed(envelope: FrameReader, error: unknown): void {
    this.takeCall(envelope.id)?.reject(error);
  }

  onDiscarded(messages: FrameReader): void {
    const error = this.createStoppedError();
    while (messages.next()) this.onFailed(messages, error);
  }

  onOutput(envelope: FrameReader, thread: WorkerThread): void {
    const { kind, id } = envelope;
    if (kind === EnvelopeKind.Cancel) this.forwardCancellation(id, thread);
    else if (kind === EnvelopeKind.Request) this.takeCall(id)?.resolve(NOT_STARTED);
    else this.resolveCall(envelope);
  }

  onProgress(): void {
    this.responder.startQueued();
  }

  onError(error: unknown): void {
    this.core.report(error, { pattern: this.role.pattern });
  }

  private getKeyHash(value: unknown, request: Request): number {
    const { key } = this;
    if (key === undefined) return NO_KEY;
    return typeof key === 'string' ? this.keyHasher.hashProperty(value, key) : this.keyHasher.hash(key(value, request));
  }

  private getSlot(id: number): number {
    return id % this.cancelFlags.length;
  }

  /**
   * Compares `id`, because a thread that exits after a reply may report that call as lost when its slot has been
   * reused.
   */
  private findCall(id: number): PendingCall | undefined {
    const call = this.calls[this.getSlot(id)];
    return call?.id === id ? call : undefined;
  }

  private takeCall(id: number): PendingCall | undefined {
    const call = this.findCall(id);
    if (call === undefined) return undefined;
    this.calls[this.getSlot(id)] = undefined;
    call.incoming.onCancel = undefined;
    if (call.incoming.request.kind !== 'send') this.awaitedCallCount--;
    return call;
  }

  private resolveCall(envelope: FrameReader): void {
    const call = this.takeCall(envelope.id);
    if (call === undefined) return;
    try {
      call.incoming.request.answerHeaders = envelope.readMetadata() as Headers | undefined;
      call.resolve(envelope.readValue());
    } catch (error) {
      call.reject(error);
    }
  }

  private forwardCancellation(id: number, thread: WorkerThread): void {
    const incoming = this.findCall(id)?.incoming;
    const cancel = (reason: Error) => thread.postMessage({ cancel: id, reason: packError(reason) });
    if (incoming?.cancelReason) cancel(incoming.cancelReason);
    else if (incoming) incoming.onCancel = cancel;
  }

  private createStoppedError(): unknown {
    return this.startFailure ?? new ClosedError(`The handler of ${describeValue(this.role.pattern)}`);
  }

  private handleStartFailure(error: unknown): void {
    this.startFailure = error;
    this.onError(error);
    void this.pool.stop();
    this.responder.startQueued();
  }
}

/** Implements `router.handle(target, { worker })`. `name` is the terminal's name, or else `target`. */
export function handleInThreads(core: RouterCore, target: string, name: string, options: WorkerHandleOptions): Handle {
  // `maxQueuedBytes` bounds the threads' queue. The requests that are queued behind it have the default limit.
  const perThreadSettings = parseHandleOptions({ ...options, maxQueuedBytes: undefined }, [
    ...HANDLE_KEYS,
    ...THREAD_KEYS,
  ]);
  const threads = parseThreadOptions(options, perThreadSettings.concurrency);
  const settings = {
    ...perThreadSettings,
    concurrency: Math.min(threads.concurrency * threads.threads, MAX_CONCURRENT_CALLS),
  };
  let ready!: Promise<unknown>;
  const handle = core.requests.handle({ target, name, settings }, (responder) => {
    const executor = new WorkerExecutor(core, responder, threads, options.key);
    ready = executor.ready;
    return executor;
  });
  ready.catch(() => handle.close()).catch(core.report);
  return handle;
}

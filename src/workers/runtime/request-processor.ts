import { EnvelopeKind } from '../../codec/envelope.js';
import type { FrameReader } from '../../codec/frame-reader.js';
import type { RequestHandler } from '../../core/api/handle.js';
import { copyHeaders } from '../../core/message.js';
import { CancellableRequest } from '../../core/requests/incoming.js';
import { readRequest, type ThreadRole } from '../protocol/envelopes.js';
import { NO_KEY } from '../protocol/limits.js';
import type { OutputWriter } from './output-writer.js';
import { isThenable, type MessageProcessor } from './runner.js';

class ThreadRequest extends CancellableRequest {
  readonly id: number;
  readonly key: number;
  isWatched = false;

  constructor(
    envelope: FrameReader,
    private readonly processor: RequestProcessor,
  ) {
    const info = readRequest(envelope, processor.role);
    super(info, envelope.readValue());
    this.id = envelope.id;
    this.key = info.key ?? NO_KEY;
  }

  override getSignal(): AbortSignal {
    if (!this.isWatched) this.processor.watch(this);
    this.isWatched = true;
    return super.getSignal();
  }
}

/** Runs requests in a thread and sends their replies. For an expired or cancelled one it sends an empty request. */
export class RequestProcessor implements MessageProcessor<ThreadRequest> {
  /** The requests whose handlers have read `request.signal`. */
  private readonly watchedRequests = new Map<number, ThreadRequest>();

  constructor(
    readonly role: ThreadRole,
    private readonly handler: RequestHandler,
    private readonly output: OutputWriter,
  ) {}

  read(envelope: FrameReader): ThreadRequest {
    return new ThreadRequest(envelope, this);
  }

  getKey({ key }: ThreadRequest): number {
    return key;
  }

  call(incoming: ThreadRequest): unknown {
    const { handler } = this;
    const { request } = incoming;
    const cancelFlags = this.role.cancelFlags as Uint8Array;
    if (request.deadline <= Date.now() || Atomics.load(cancelFlags, incoming.id % cancelFlags.length) === 1) {
      return this.output.add(EnvelopeKind.Request, '', 0, incoming.id, undefined);
    }
    try {
      const result = handler(incoming.value, request);
      if (!isThenable(result)) return this.sendReply(incoming, result);
      return Promise.resolve(result)
        .then((value) => this.sendReply(incoming, value))
        .catch((error) => this.fail(incoming, error));
    } catch (error) {
      return this.fail(incoming, error);
    }
  }

  /** Asks the pool to forward the cancellation of `incoming`, which it does only on demand. */
  watch(incoming: ThreadRequest): void {
    this.watchedRequests.set(incoming.id, incoming);
    this.output.add(EnvelopeKind.Cancel, '', 0, incoming.id, undefined);
  }

  cancel(id: number, reason: unknown): void {
    this.watchedRequests.get(id)?.cancel(reason as Error);
  }

  private sendReply(incoming: ThreadRequest, value: unknown): void {
    const { answerHeaders, kind } = incoming.request;
    // The result of a job is discarded, so it does not have to be encodable.
    const reply = kind === 'send' ? undefined : value;
    this.output.add(EnvelopeKind.Reply, '', 0, incoming.id, reply, answerHeaders && copyHeaders(answerHeaders));
    this.finish(incoming);
  }

  private fail(incoming: ThreadRequest, error: unknown): never {
    this.finish(incoming);
    throw error;
  }

  private finish(incoming: ThreadRequest): void {
    incoming.finish();
    if (incoming.isWatched) this.watchedRequests.delete(incoming.id);
    incoming.isWatched = true;
  }
}

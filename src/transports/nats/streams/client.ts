import type { JetStreamClient, JetStreamManager, MsgRequest, StoredMsg, StreamInfo } from '@nats-io/jetstream';
import type { MsgHdrs } from '@nats-io/transport-node';
import { TransportError } from '../../errors.js';
import type { Session } from '../session.js';
import { ApiCode, hasApiCode, toStreamError } from './errors.js';

const REQUEST_TIMEOUT_MS = 5000;
/** A direct get of a missing stream has no response, so it soon falls back to the leader. */
const DIRECT_TIMEOUT_MS = 1000;

/** Resolves with the transport's session, and rejects if there is none within `timeoutMs`. */
export type SessionSource = (timeoutMs: number) => Promise<Session>;

/** The JetStream requests of one session. */
export class JetStreamApi {
  constructor(
    readonly session: Session,
    readonly manager: JetStreamManager,
    private readonly directManager: JetStreamManager,
    private readonly publisher: JetStreamClient,
  ) {}

  /** Returns `undefined` if `stream` does not exist. */
  async findStream(stream: string): Promise<StreamInfo | undefined> {
    try {
      return await this.manager.streams.info(stream);
    } catch (error) {
      if (hasApiCode(error, ApiCode.STREAM_NOT_FOUND)) return undefined;
      throw error;
    }
  }

  /** Asks the stream's leader, which has every confirmed message. */
  async getLast(stream: string, subject: string): Promise<StoredMsg | null> {
    const { streams } = this.manager;
    let last = await streams.getMessage(stream, { last_by_subj: subject });
    if (last) return last;
    // After a full account has rejected a write, server 2.9 reports no last message on that subject until the next one.
    const { state } = await streams.info(stream, { subjects_filter: subject });
    if (!state.subjects?.[subject]) return null;
    for (let [low, high] = [state.first_seq, state.last_seq]; low <= high;) {
      const middle = low + Math.floor((high - low) / 2);
      const message = await this.getNextFromLeader(stream, subject, middle);
      if (message) [last, low] = [message, message.seq + 1];
      else high = middle - 1;
    }
    return last;
  }

  /** Returns the first message on `subject` whose sequence is `seq` or greater. */
  async getNext(stream: string, subject: string, seq: number): Promise<StoredMsg | null> {
    const query = { seq: Math.max(seq, 1), next_by_subj: subject };
    // A direct get avoids base64, but any replica may respond, including one that lags behind the leader.
    const message = await this.directManager.direct.getMessage(stream, query).catch((error) => {
      if (toStreamError(stream, error, true).code === 'ERR_STREAM_STORAGE') throw error;
      return null;
    });
    return message ?? this.getNextFromLeader(stream, subject, query.seq);
  }

  /**
   * Stores a message and returns its sequence. With `expectedSequence`, it returns `undefined` unless that is the
   * sequence of the last message on `subject` (0: there is none).
   */
  async publish(
    stream: string,
    subject: string,
    payload: Uint8Array | string,
    expectedSequence?: number,
    headers?: MsgHdrs,
  ): Promise<number | undefined> {
    // The caller may already be repeating this operation on the next session.
    if (!this.session.isOpen) throw new TransportError('NATS is not connected');
    try {
      const expect = { lastSubjectSequence: expectedSequence };
      return (await this.publisher.publish(subject, payload, { expect, headers, retries: 1 })).seq;
    } catch (error) {
      if (hasApiCode(error, ApiCode.CONCURRENT_WRITE)) return undefined;
      if (!hasApiCode(error, ApiCode.WRONG_LAST_SEQUENCE)) throw error;
      // The server compares with 0 while it reports no last message: see `getLast`.
      const isReportedEmpty = expectedSequence !== 0 && (error as Error).message.endsWith(': 0');
      if (!isReportedEmpty || (await this.getLast(stream, subject))?.seq !== expectedSequence) return undefined;
      return this.publish(stream, subject, payload, 0, headers);
    }
  }

  private getNextFromLeader(stream: string, subject: string, seq: number): Promise<StoredMsg | null> {
    return this.manager.streams.getMessage(stream, { seq, next_by_subj: subject } as MsgRequest);
  }
}

async function createApi(session: Session): Promise<JetStreamApi> {
  const { jetstream, jetstreamManager } = await import('@nats-io/jetstream');
  const { connection } = session;
  return new JetStreamApi(
    session,
    await jetstreamManager(connection, { checkAPI: false, timeout: REQUEST_TIMEOUT_MS }),
    await jetstreamManager(connection, { checkAPI: false, timeout: DIRECT_TIMEOUT_MS }),
    jetstream(connection, { timeout: REQUEST_TIMEOUT_MS }),
  );
}

/** Runs operations on the transport's current session, and converts their errors to `StreamError`. */
export class JetStreamRunner {
  private readonly apis = new WeakMap<Session, Promise<JetStreamApi>>();

  constructor(private readonly getSession: SessionSource) {}

  async run<Result>(stream: string, operate: (api: JetStreamApi) => Promise<Result>): Promise<Result> {
    let session: Session | undefined;
    try {
      session = await this.getSession(REQUEST_TIMEOUT_MS);
      return await session.abortOnClose(operate(await this.apis.getOrInsertComputed(session, createApi)));
    } catch (error) {
      throw toStreamError(stream, error, session?.connection.info?.jetstream === true || !session?.isOpen);
    }
  }
}

export class RequestCounters {
  /** Calls of `request`, `broadcast`, `gather` and `send`. */
  calls = 0;
  /** Calls that timed out without a reply. */
  timedOut = 0;
  /** Replies that arrived after their call had ended. */
  lateAnswers = 0;
  /** Requests that a handler on this node started. */
  started = 0;
  /** Started requests whose handler threw, or whose reply could not be sent. */
  failed = 0;
  /** Started requests that another worker had received before. */
  redelivered = 0;
  /** Requests that reached this node and never started, by reason. */
  readonly dropped = {
    /** The deadline had passed. */
    expired: 0,
    /** The caller had aborted the call. */
    cancelled: 0,
    /** The handler's queue was full. */
    busy: 0,
    /** No handler accepts that target and type. */
    unhandled: 0,
    /** Its lease had expired as many times as `redeliver` allows. */
    exhausted: 0,
    /** The handler or the router closed first. */
    closed: 0,
  };
}

export interface RequestStats extends RequestCounters {
  handlers: number;
  /** Calls that await a reply. */
  pending: number;
  /** Requests that handlers are processing or have queued. */
  working: number;
}

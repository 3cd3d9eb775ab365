import { describeValue } from '../../common/validation.js';
import type { Report } from '../reporter.js';
import type { RequestCounters } from './counters.js';
import { JobRejectedError } from './errors.js';
import type { IncomingRequest } from './incoming.js';

export interface RejectionHost {
  readonly counters: RequestCounters;
  readonly report: Report;
}

type DropReason = keyof RequestCounters['dropped'];

const REJECTIONS: Partial<Record<DropReason, [code: string, explanation: string]>> = {
  busy: ['SERVER_BUSY', 'the queue of its handler has reached maxQueued or maxQueuedBytes'],
  unhandled: ['UNKNOWN_MESSAGE_TYPE', 'no handler on this node accepts it'],
  exhausted: ['ERR_ATTEMPTS', 'its lease has expired as many times as redeliver allows'],
  closed: ['ERR_CLOSED', 'its handler closed'],
};

/** Counts a request that will never start, and sends the error to its caller. For a job, also to `onError`. */
export function rejectRequest(
  { counters, report }: RejectionHost,
  incoming: IncomingRequest,
  reason: DropReason,
): void {
  counters.dropped[reason]++;
  const [code, explanation] = REJECTIONS[reason] ?? [];
  if (code !== undefined) {
    const { kind, target, type } = incoming.request;
    const subject = `${kind === 'send' ? 'job' : 'request'}${type === undefined ? '' : ` of type ${describeValue(type)}`}`;
    const message = `A ${subject} for ${describeValue(target)} was not run: ${explanation}`;
    if (kind === 'send') report(new JobRejectedError(code, message, incoming.request, incoming.value));
    incoming.sendError({ code, message });
  }
  incoming.finish();
}

import { HotrailError } from '../../common/errors.js';
import { describeValue } from '../../common/validation.js';
import { detachString } from './protocol/escapes.js';
import { PROBLEM_DESCRIPTIONS, type Problem } from './protocol/problems.js';

/** The FIFO directory or the TCP address is unusable, or is in use by another router. */
export class AutoRouterError extends HotrailError {
  constructor(message: string, options?: ErrorOptions) {
    super('ERR_AUTOROUTER', message, options);
  }
}

/** The input violates the protocol. */
export class MalformedMessageError extends HotrailError {
  readonly problem: Problem;

  constructor(problem: Problem, text: string, source: string) {
    const excerpt = describeValue(detachString(text.slice(0, 200)));
    super('ERR_MALFORMED_MESSAGE', `Rejected ${excerpt} from ${source}: ${PROBLEM_DESCRIPTIONS[problem]}`);
    this.problem = problem;
  }
}

export const FAILURE_DESCRIPTIONS = {
  noTarget: 'no such client is connected',
  noFifo: 'its FIFO cannot be created',
  overflow: 'its queue exceeded maxQueuedBytes, or all queues exceeded maxTotalBytes',
  unread: 'the client ended without reading the message',
  unreachable: 'its node cannot be reached',
  interrupted: 'the link failed during the write, so delivery is uncertain',
  relay: 'this router does not relay messages between nodes',
  falseSender: "the sender's node is not the one at the other end of the link",
  tooLong: "the message exceeds a length limit after adding the sender's node or the target's name",
} as const;

/** Why a message was not delivered. */
export type Failure = keyof typeof FAILURE_DESCRIPTIONS;

/** A message did not reach its target. */
export class UndeliverableError extends HotrailError {
  readonly reason: Failure;

  constructor(reason: Failure, target: string) {
    super(
      'ERR_UNDELIVERABLE',
      `A message for ${describeValue(target)} was not delivered: ${FAILURE_DESCRIPTIONS[reason]}`,
    );
    this.reason = reason;
  }
}

/** A client or router replied with a status that starts with `%`. */
export class StatusError extends HotrailError {
  readonly status: string;

  constructor(status: string, sender: string) {
    super('ERR_STATUS', `${describeValue(sender)} replied with the status ${JSON.stringify(status)}`);
    this.status = detachString(status);
  }
}

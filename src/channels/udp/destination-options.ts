import { isTerminal } from '../../address/syntax.js';
import { ArgumentError } from '../../common/errors.js';
import { checkOptional, createArgumentError } from '../../common/validation.js';
import type { AdapterHost, AppendTarget } from '../../core/adapter-host.js';

/** Where a listener publishes. */
export interface DestinationOptions {
  prefix?: string;
  /** Whether messages are also sent to other nodes. Default false. */
  forward?: boolean;
  /** Appends every message to this stream. It cannot be combined with `forward`. */
  stream?: AppendTarget;
}

export const DESTINATION_KEYS = ['prefix', 'forward', 'stream'] as const;

export function checkDestination(host: AdapterHost, { prefix = '', forward, stream }: DestinationOptions): void {
  if (typeof prefix !== 'string' || isTerminal(prefix) || prefix.endsWith('.')) {
    throw createArgumentError('prefix', "a topic such as 'ads' or 'ads.eu'", prefix);
  }
  if (forward && stream !== undefined) {
    throw new ArgumentError('forward cannot be combined with stream: other nodes read the events from the stream');
  }
  checkOptional('forward', forward, 'boolean');
  host.checkStream(stream);
  if (prefix) host.checkTopic(prefix);
}

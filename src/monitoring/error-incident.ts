// Describes a reported error for the live page. An error's message can quote topics and values, so it is included only
// when its subscription matches nothing but exposed topics.

import { MalformedDatagramError } from '../channels/udp/errors.js';
import { formatEndpoint } from '../common/endpoint.js';
import { getErrorMessage, HotrailError, LimitError } from '../common/errors.js';
import { OverflowError } from '../core/errors.js';
import type { ErrorContext } from '../core/reporter.js';
import { MalformedEventError } from '../lwes/errors.js';
import { getLossCause, type LossCause } from './loss-causes.js';
import type { Incident } from './overview-types.js';

export const WITHHELD_MESSAGE = 'the message is withheld, because the topics are not exposed';

/** Descriptions that quote no input, by error code. */
const CAUSES_BY_CODE = new Map<string, LossCause>(
  Object.entries({
    ERR_TRANSPORT: { cause: 'The connection to the broker failed', option: 'transport' },
    ERR_GAP: { cause: 'Messages from other nodes may have been lost in an outage' },
    ERR_FAILOVER: { cause: 'The broker failed over' },
    ERR_STREAM_FULL: { cause: 'A stream is full', option: 'maxBytes, overflow' },
    ERR_STREAM_UNAVAILABLE: { cause: "A stream's broker is unavailable" },
    ERR_STREAM_DELETED: { cause: 'A stream or a group was deleted while in use' },
    ERR_STREAM_LEASE_LOST: { cause: 'A group member lost its lease' },
    ERR_STREAM_KEY_MISSING: { cause: "A message lacks its stream's key", option: 'key' },
    ERR_WORKER_DIED: { cause: 'A worker thread exited' },
    ERR_WORKER_OUT_OF_MEMORY: { cause: 'A worker thread ran out of memory', option: 'resourceLimits' },
    ERR_MALFORMED_MESSAGE: { cause: 'An AutoRouter message is malformed' },
    ERR_UNDELIVERABLE: { cause: 'An AutoRouter message could not be delivered' },
  }),
);

/** `key` identifies the repeats of an incident. */
type KeyedIncident = Omit<Incident, 'time' | 'count'> & { key: string };

/** Returns `value` if it has the form of a class name or an error code, which is unlikely to contain data. */
export const getIdentifier = (value: unknown): string | undefined =>
  typeof value === 'string' && /^[A-Z][A-Za-z_]{0,47}$/.test(value) ? value : undefined;

function describeMalformedDatagram({ sender, cause, reason }: MalformedDatagramError): KeyedIncident {
  return {
    key: sender.ip,
    subject: formatEndpoint(sender.ip, sender.port),
    // Only the LWES decoder's messages never quote the datagram.
    cause: cause instanceof MalformedEventError ? `Malformed datagram. ${reason}` : 'Malformed datagram',
    option: '',
  };
}

/** Returns undefined unless `error` is about the input of a remote sender. */
export function describeInputError(error: unknown): KeyedIncident | undefined {
  if (error instanceof MalformedDatagramError) return describeMalformedDatagram(error);
  if (!(error instanceof HotrailError) || error.code !== 'ERR_HTTP_REQUEST') return undefined;
  const { sender = '', reason, cause } = error as HotrailError & { sender?: string; reason: string };
  const option = cause instanceof LimitError ? cause.limit : '';
  const key = `${sender.replace(/:\d+$/, '')} ${reason}`;
  return { key, subject: sender, cause: `An HTTP request was rejected: ${reason}`, option };
}

function getKnownCause(error: unknown, hasPattern: boolean): LossCause | undefined {
  if (error instanceof OverflowError) return hasPattern ? getLossCause('dropped.overflow') : undefined;
  if (error instanceof LimitError) return { cause: 'A limit was exceeded', option: error.limit };
  return error instanceof HotrailError ? CAUSES_BY_CODE.get(error.code) : undefined;
}

/** `isExposed` is whether every topic that matches `context.pattern` is exposed. */
export function describeError(
  error: unknown,
  { pattern, name, message }: ErrorContext,
  isExposed: boolean,
): KeyedIncident {
  const errorType = [getIdentifier(Object(error).name) ?? 'Error', getIdentifier(Object(error).code)].join(' ').trim();
  const knownCause = getKnownCause(error, pattern !== undefined);
  const producer = name === undefined ? 'Router' : `Producer ${name}`;
  const subscription = [name, isExposed ? pattern : undefined].filter(Boolean).join(' on ') || '(unnamed)';
  const dependsOnExposure = pattern !== undefined && message !== undefined;
  const otherCause = dependsOnExposure ? WITHHELD_MESSAGE : 'onError or the server log has the message';
  return {
    key: `${errorType} ${name} ${pattern}`,
    subject: pattern === undefined ? producer : `Subscription ${subscription}`,
    cause: `${errorType}: ${isExposed ? getErrorMessage(error) : (knownCause?.cause ?? otherCause)}`,
    option: knownCause?.option ?? '',
  };
}

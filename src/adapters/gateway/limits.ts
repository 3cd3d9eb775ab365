import { getErrorMessage, LimitError } from '../../common/errors.js';

/** Every limit of the gateway. Each is an option of `startGateway` and a flag of `hotrail serve`. */
export const LIMITS = {
  maxClients: { value: 1024, flag: '--max-clients', description: 'concurrent clients' },
  maxChannels: { value: 64, flag: '--max-channels', description: 'open UDP channels' },
  maxClientBytes: { value: 16 << 20, flag: '--max-client-bytes', description: 'bytes queued for one client' },
  maxTotalBytes: {
    value: 256 << 20,
    flag: '--max-total-bytes',
    description: 'bytes buffered for all clients together',
  },
  maxConfigBytes: { value: 64 << 10, flag: '--max-config-bytes', description: "bytes in a client's config" },
  maxFilters: { value: 64, flag: '--max-filters', description: 'filters, or topic patterns, in a config' },
  maxPatternBytes: { value: 1024, flag: '--max-pattern-bytes', description: "bytes in a filter's pattern" },
  pingInterval: {
    value: 30_000,
    flag: '--ping-interval',
    description: 'milliseconds between pings, and the timeout for a pong',
  },
  drainTimeout: {
    value: 2000,
    flag: '--drain-timeout',
    description: 'milliseconds for which clients that do not read may block publishers',
  },
  closeTimeout: {
    value: 5000,
    flag: '--close-timeout',
    description: 'milliseconds for clients to finish reading at shutdown',
  },
} as const;

export type LimitName = keyof typeof LIMITS;
export type Limits = Record<LimitName, number>;
export const LIMIT_NAMES = Object.keys(LIMITS) as LimitName[];

/** The maximum timer delay, which is also used as the maximum size in bytes. */
export const MAX_LIMIT = 2 ** 31 - 1;

/** Returns the suffix of an error message that names the flag of `limit`, or an empty string if it has no flag. */
export function getLimitHint(limit: string): string {
  return Object.hasOwn(LIMITS, limit) ? `; the server's ${LIMITS[limit as LimitName].flag} raises it` : '';
}

export const formatError = (error: unknown): string =>
  getErrorMessage(error) + (error instanceof LimitError ? getLimitHint(error.limit) : '');

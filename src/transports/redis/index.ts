// The Redis transport's entry point: validates the options, and creates the transport.
import type { Redis } from 'ioredis';
import { checkInteger, checkKeys, checkOptional } from '../../common/validation.js';
import type { Transport } from '../transport.js';
import { checkLinkTimeout } from '../watchdog.js';
import { createClientFactory, getTemplateClient } from './client-options.js';
import { RedisTransport } from './redis-transport.js';

export type { EvictionError, EvictionPolicyError, FailoverError } from './errors.js';

export interface RedisTransportOptions {
  /** Precedes every key and channel. Default: a supplied client's `keyPrefix`, or none, as Java nodes expect. */
  prefix?: string;
  /** Milliseconds without a reply after which a connection is closed and reopened. Default 10,000. */
  linkTimeout?: number;
  /** The list length from which requests wait at their callers. Default 100,000. */
  maxQueueLength?: number;
  /** Under `redeliver`, milliseconds without a renewal after which another worker takes a request. Default 5,000. */
  lease?: number;
}

/** Only the options of a supplied client are read: it is never used or closed, so routers may share it. */
export function redisTransport(clientOrUrl: Redis | string, options: RedisTransportOptions = {}): Transport {
  checkKeys('redisTransport', options, ['prefix', 'linkTimeout', 'maxQueueLength', 'lease']);
  const template = getTemplateClient(clientOrUrl);
  const keyPrefix = typeof clientOrUrl === 'string' ? undefined : template.options.keyPrefix;
  const { prefix = keyPrefix ?? '', maxQueueLength = 100_000, lease = 5000 } = options;
  checkOptional('prefix', prefix, 'string');
  return new RedisTransport(createClientFactory(template), {
    prefix,
    linkTimeout: checkLinkTimeout(options.linkTimeout),
    maxQueueLength: checkInteger('maxQueueLength', maxQueueLength, 1),
    lease: checkInteger('lease', lease, 100, 86_400_000),
  });
}

import type { ServerResponse } from 'node:http';
import { ACCESS_KEYS, parseAccessOptions } from '../../common/http/server-options.js';
import { checkKeys } from '../../common/validation.js';
import type { Router } from '../../core/public.js';
import type { FastifyReply, FastifyRequest, NodeRequest } from './frameworks.js';
import { type HttpHandlerOptions, parseSourceOptions, SOURCE_KEYS } from './options.js';
import { HttpSource } from './source.js';
import type { HttpStats } from './stats.js';

/** A `node:http` request listener, Express middleware and Fastify route handler. */
export interface HttpHandler {
  (request: NodeRequest | FastifyRequest, response: ServerResponse | FastifyReply, next?: () => void): void;
  stats(): HttpStats;
  /** Finishes the requests in progress. Later ones receive 503. `router.close()` also calls it. */
  close(): Promise<void>;
}

/** Creates a handler that publishes the JSON values that are posted to it, for a server that the program owns. */
export function createHttpHandler(router: Router, options: HttpHandlerOptions = {}): HttpHandler {
  checkKeys('createHttpHandler', options, [...SOURCE_KEYS, ...ACCESS_KEYS]);
  const source = new HttpSource(router, parseSourceOptions(options), parseAccessOptions(options));
  return Object.assign(source.handleRequest.bind(source), {
    stats: () => source.getStats(),
    close: () => source.close(),
  });
}

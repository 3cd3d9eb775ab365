export { type AutoRouter, startAutoRouter } from './autorouter.js';
export type { QueryOptions, Reply, Tokens, TokenValue } from './caller.js';
export { AutoRouterError, type Failure, MalformedMessageError, StatusError, UndeliverableError } from './errors.js';
export type { AutoRouterStats } from './metrics.js';
export type { AutoRouterOptions } from './options.js';
export type { Problem } from './protocol/problems.js';

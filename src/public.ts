// The exports that `hotrail` and `hotrail/pure` share.

export * from './adapters/lwes/public.js';
export * from './address/public.js';
export * from './cluster/public.js';
export { ArgumentError, ClosedError, EngineError, HotrailError, LimitError } from './common/errors.js';
export * from './core/public.js';
export type { EngineName } from './engine/engine.js';
export * from './streams/public.js';
export type { Router, RouterOptions } from './wiring.js';
export { WorkerError } from './workers/errors.js';
export type { WorkerPublishOptions } from './workers/protocol/envelopes.js';
export type { WorkerContext } from './workers/runtime/context.js';
export type { WorkerStats } from './workers/workers.js';

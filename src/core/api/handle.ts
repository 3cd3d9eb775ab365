import { createArgumentError } from '../../common/validation.js';
import { trackHandler } from '../awaiter.js';
import type { RouterCore } from '../core.js';
import type { Request } from '../requests/incoming.js';
import { HANDLE_KEYS, type HandleOptions, parseHandleOptions } from '../requests/options.js';
import type { Handle } from '../requests/requests.js';
import { hasWorkerOption } from '../worker-options.js';
import type { CallReply, CallRequest } from './call-types.js';
import type { IsUntyped } from './topic-types.js';

/** Returns the reply, or a promise of it. For a broadcast or a gather, `null` and `undefined` mean no reply. */
export type RequestHandler<Value = unknown, Result = unknown> = (
  value: Value,
  request: Request,
) => Result | PromiseLike<Result>;

/** The handler of `Target`. Indexing a mapped type keeps the literal type of a reply such as `{ status: 'up' }`. */
export type HandlerOf<Calls, Target, Value> =
  IsUntyped<Calls> extends true
    ? RequestHandler<Value>
    : { [Key in keyof Calls]: RequestHandler<CallRequest<Calls[Key]>, CallReply<Calls[Key]>> }[Target & keyof Calls];

/** Implements the overloads of `router.handle`. `name` is the terminal's name, or `target` if there is no terminal. */
export function registerHandler(
  core: RouterCore,
  target: string,
  handlerOrOptions: unknown,
  options: unknown,
  name = target,
): Handle {
  core.lifecycle.checkOpen();
  if (hasWorkerOption(handlerOrOptions) && options === undefined) {
    return core.factories.handleInThreads(core, target, name, handlerOrOptions);
  }
  if (typeof handlerOrOptions !== 'function') throw createArgumentError('handler', 'a function', handlerOrOptions);
  const settings = parseHandleOptions((options ?? {}) as HandleOptions, HANDLE_KEYS);
  const userHandler = handlerOrOptions as RequestHandler;
  const handler = trackHandler(core.bus.tracer?.wrapRequestHandler(userHandler) ?? userHandler);
  return core.requests.handle({ target, name, settings }, () => ({
    run: ({ value, request }) => handler(value, request),
  }));
}

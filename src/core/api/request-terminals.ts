import type { RouterCore } from '../core.js';
import type { Reply } from '../requests/call.js';
import type { CallKind, CallOptions, HandleOptions, RequestOptions } from '../requests/options.js';
import type { Handle } from '../requests/requests.js';
import type { Registration, Terminal } from '../terminal-registry.js';
import type { WorkerHandleOptions } from '../worker-options.js';
import type { CallArguments, CallReply, CallRequest, PresentReply } from './call-types.js';
import { type RequestHandler, registerHandler } from './handle.js';
import type { Untyped } from './topic-types.js';

export interface RequesterTerminal<Call = Untyped> extends Terminal {
  request<Result = unknown>(
    value: CallRequest<Call>,
    options: RequestOptions & { details: true },
  ): Promise<Reply<CallReply<Call, Result>>>;
  request<Result = unknown>(...args: CallArguments<Call, RequestOptions>): Promise<CallReply<Call, Result>>;
  broadcast<Result = unknown>(...args: CallArguments<Call, CallOptions>): Promise<PresentReply<Call, Result>>;
  gather<Result = unknown>(...args: CallArguments<Call, CallOptions>): AsyncIterable<Reply<PresentReply<Call, Result>>>;
  send(...args: CallArguments<Call, CallOptions>): Promise<void>;
}

export interface ResponderTerminal<Call = Untyped> extends Terminal {
  handle<Value = unknown>(
    handler: RequestHandler<CallRequest<Call, Value>, CallReply<Call>>,
    options?: HandleOptions,
  ): Handle;
  handle<Value = unknown>(options: WorkerHandleOptions<CallRequest<Call, Value>>): Handle;
}

export function createRequesterMethods({ requests }: RouterCore, registration: Registration): object {
  const { info, sender } = registration;
  const createCallMethod = (kind: CallKind) => async (value: unknown, options?: RequestOptions) => {
    registration.checkOpen();
    return requests.call(kind, info.address, value, options, sender);
  };
  return {
    request: createCallMethod('request'),
    broadcast: createCallMethod('broadcast'),
    send: createCallMethod('send'),
    gather(value: unknown, options?: CallOptions) {
      registration.checkOpen();
      return requests.gather(info.address, value, options, sender);
    },
  };
}

export function createResponderMethods(core: RouterCore, registration: Registration): object {
  return {
    handle(handler: unknown, options?: unknown): Handle {
      registration.checkOpen();
      const { address, name } = registration.info;
      const opened = registerHandler(core, address, handler, options, name);
      const end = () => void close().catch(core.report);
      const close = () => {
        registration.closeCallbacks.delete(end);
        return opened.close();
      };
      registration.closeCallbacks.add(end);
      return { ready: opened.ready, close, [Symbol.asyncDispose]: close };
    },
  };
}

// Not an alias of `PromiseWithResolvers`: the published declarations must compile with `lib: es2022`.
export interface Deferred<T = void> {
  promise: Promise<T>;
  resolve: (value: T | PromiseLike<T>) => void;
  reject: (reason?: unknown) => void;
}

export const noop = (): void => {};

/** `Promise.withResolvers`, except that a rejection with no handler is not an unhandled rejection. */
export function createDeferred<T = void>(): Deferred<T> {
  const resolvers = Promise.withResolvers<T>();
  resolvers.promise.catch(noop);
  return resolvers;
}

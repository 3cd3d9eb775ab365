import { addAbortListener } from 'node:events';

const registrations = new WeakMap<AbortSignal, { callbacks: Set<() => void>; listener: Disposable }>();

/**
 * Calls `callback` when `signal` aborts, and returns the function that removes it. All callbacks of one signal share a
 * listener, because Node warns about more than ten and takes quadratic time to add many.
 */
export function addAbortCallback(signal: AbortSignal, callback: () => void): () => void {
  const { callbacks, listener } = registrations.getOrInsertComputed(signal, () => ({
    callbacks: new Set(),
    listener: addAbortListener(signal, () => {
      for (const registered of callbacks) registered();
    }),
  }));
  callbacks.add(callback);
  return () => {
    if (!callbacks.delete(callback) || callbacks.size > 0) return;
    registrations.delete(signal);
    listener[Symbol.dispose]();
  };
}

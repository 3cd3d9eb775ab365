/** Returns the error that `action` throws, and fails if it returns. */
export function catchError(action) {
  try {
    action();
  } catch (error) {
    return error;
  }
  throw new Error('Expected the function to throw');
}

/** Resolves with the rejection reason of `promise`, and fails if it fulfills. */
export const captureError = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`Expected a rejection, but the promise resolved with ${value}`)),
    (error) => error,
  );

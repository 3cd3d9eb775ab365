import { noop } from '../../common/deferred.js';
import { checkAwaiters } from '../awaiter.js';

/**
 * The promise that a `close()` returns. A handler that awaits it would wait for itself, so each `await` or `then` of
 * it gets a call of `onAwait` from an async function that the awaiter awaits. There, `findAwaiter` can identify it.
 */
export class ClosePromise extends Promise<void> {
  readonly #closed: Promise<void>;
  readonly #onAwait: () => boolean;

  /** If `onAwait` returns true, that awaiter does not wait for `closed`. */
  constructor(closed: Promise<void>, onAwait: () => boolean) {
    super((resolve) => resolve(closed));
    this.#closed = closed;
    this.#onAwait = onAwait;
  }

  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  // biome-ignore lint/suspicious/noThenProperty: `await` calls the `then` of a subclass, which is how it is observed.
  override then<Fulfilled = void, Rejected = never>(
    onFulfilled?: ((value: undefined) => Fulfilled | PromiseLike<Fulfilled>) | null,
    onRejected?: ((reason: unknown) => Rejected | PromiseLike<Rejected>) | null,
  ): Promise<Fulfilled | Rejected> {
    // From here on, the returned promise carries any rejection.
    super.then(undefined, noop);
    return this.#waitAsAwaiter().then(onFulfilled, onRejected);
  }

  async #waitAsAwaiter(): Promise<undefined> {
    if (!(await checkAwaiters(this.#closed, this.#onAwait))) await this.#closed;
  }
}

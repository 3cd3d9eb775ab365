import type { Message } from '../message.js';

/** Retained messages, fixed when it is created, and sorted and decoded only as they are pulled. */
export class Replay implements IterableIterator<Message> {
  /** `isEmpty` is true if no topic contributes to `messages`. */
  constructor(
    private readonly messages: Iterator<Message>,
    readonly isEmpty: boolean,
  ) {}

  next(): IteratorResult<Message> {
    return this.messages.next();
  }

  [Symbol.iterator](): this {
    return this;
  }
}

export const NO_REPLAY = new Replay([].values(), true);

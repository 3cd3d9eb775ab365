import type { Message } from './message.js';

/** A stream from this router's `openStream`, as the `stream` option of a source. */
export interface AppendTarget {
  readonly name: string;
  flush(): Promise<void>;
}

/** Stores a producer's messages before they are delivered. */
export interface AppendSink {
  /** The name of its stream. */
  readonly name: string;
  /** The top-level fields of a value that select its partition. Undefined if a function of the message does. */
  readonly keyFields: readonly string[] | undefined;
  /** Takes a snapshot of `message`, or throws and stores nothing. Returns false to ask for a flush. */
  append(message: Message): boolean;
  /** Throws if `append` would reject `message` for its key or size. Its encoding has at most `maxSizeBytes`. */
  checkMessage(message: Message, maxSizeBytes: number): void;
  /** Waits until the messages appended so far are durable. */
  flush(): Promise<unknown> | undefined;
}

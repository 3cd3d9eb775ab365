// Gives the JSON text of a message to whatever serializes it inside `publish`. The text is not a field of the message,
// because it is a slice of a whole request body, which a queued message would then retain.

import type { JsonValue } from '../codec/json-value.js';
import type { AppendSink } from './append-sink.js';
import type { Message } from './message.js';

let currentMessage: Message | undefined;
let currentSource: JsonValue | undefined;

/** Returns the value for a message. If only `sink` will see it, that is just the key's field, and nothing is parsed. */
export function selectJsonValue(
  source: JsonValue,
  sink: AppendSink | undefined,
  { targets, policy }: { readonly targets: readonly unknown[]; readonly policy: unknown },
): unknown {
  return sink?.keyFields !== undefined && targets.length === 0 && policy === undefined ? source.fields : source.value;
}

/** Calls `send` with `message`, whose value was parsed from `source`. */
export function runWithJsonSource<Result>(
  message: Message,
  source: JsonValue,
  send: (message: Message) => Result,
): Result {
  if (source.bytes === undefined) return send(message);
  const outerMessage = currentMessage;
  const outerSource = currentSource;
  currentMessage = message;
  currentSource = source;
  try {
    return send(message);
  } finally {
    currentMessage = outerMessage;
    currentSource = outerSource;
  }
}

export const getJsonText = (message: Message): string | undefined =>
  message === currentMessage ? currentSource?.text : undefined;

/** Returns what to pass to a `FrameWriter`. Not for frames to other nodes: version 0.1.0 cannot read a JSON body. */
export const getFrameBody = (message: Message): unknown => (message === currentMessage ? currentSource : message.value);

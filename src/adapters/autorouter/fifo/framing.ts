import { normalizeEscapes } from '../protocol/escapes.js';

const HYPERSCRIPT_READ_BYTES = 5120;
const HYPERSCRIPT_QUEUE_CAPACITY = 64;
/** HyperScript queues every message of one read before it handles any, and overwrites those that do not fit. */
const MIN_FRAME_BYTES = HYPERSCRIPT_READ_BYTES / HYPERSCRIPT_QUEUE_CAPACITY + 1;
const PADDING_BY_MESSAGE_LENGTH = Array.from({ length: MIN_FRAME_BYTES }, (_, length) =>
  ' '.repeat(MIN_FRAME_BYTES - length),
);

/** Pads `message` to MIN_FRAME_BYTES with trailing spaces, which the protocol skips between messages. */
export const frameForHyperScript = (message: string): string =>
  message.length < MIN_FRAME_BYTES ? message + PADDING_BY_MESSAGE_LENGTH[message.length] : message;

export const frameAsLine = (message: string): string => `${normalizeEscapes(message)}\n`;

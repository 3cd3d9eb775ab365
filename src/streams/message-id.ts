import type { Offset } from './offset.js';

/** The stream's id, the record's checksum and position, and the message's index in the record. */
const MESSAGE_ID = /^(.+)-[\da-f]{8}-(\d{1,16})-(\d{1,10})$/;

/** Whether `text` has the syntax of a message id of any stream. */
export const isMessageId = (text: string): boolean => MESSAGE_ID.test(text);

/** Returns the offset that a message id of the stream `streamId` names, or `undefined` for any other text. */
export function parseMessageId(id: string, streamId: string): Offset | undefined {
  const match = MESSAGE_ID.exec(id);
  return match?.[1] === streamId ? [Number(match[2]), Number(match[3])] : undefined;
}

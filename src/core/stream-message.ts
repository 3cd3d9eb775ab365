import type { FrameReader } from '../codec/frame-reader.js';
import { type Message, NO_HEADERS } from './message.js';

/** Decodes the stored message at which `reader` is positioned. Streams and worker threads share this. */
export function readStreamMessage(
  reader: FrameReader,
  topic: string,
  id: string,
  partition: number,
  attempt: number,
): Message & { readonly id: string; readonly partition: number; readonly attempt: number } {
  const metadata = reader.readMetadata() as Partial<Message> | undefined;
  return {
    topic,
    value: reader.readValue(),
    timestamp: reader.time,
    headers: metadata?.headers ?? NO_HEADERS,
    retained: false,
    type: metadata?.type,
    sender: metadata?.sender,
    id,
    partition,
    attempt,
  };
}

import type { StreamMessage } from '../../index.js';
import { formatMessageJson } from '../messaging/message-format.js';
import { escapeUnprintable } from '../output.js';

/** Returns the line of JSON that `sub` prints, with `id`, `partition` and `attempt`. */
export function formatJsonLine(message: StreamMessage): string {
  const { id, partition, attempt } = message;
  const json = formatMessageJson(message, `,"id":${JSON.stringify(id)},"partition":${partition},"attempt":${attempt}`);
  return `${process.stdout.isTTY ? escapeUnprintable(json) : json}\n`;
}

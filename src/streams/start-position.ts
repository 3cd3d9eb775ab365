import { isDate } from 'node:util/types';
import { ArgumentError } from '../common/errors.js';
import { describeValue } from '../common/validation.js';
import type { StreamContext } from './context.js';
import { parseMessageId } from './message-id.js';
import type { Offset } from './offset.js';

/** `'start'`, `'end'`, the time from which messages were appended, or the id of the first message. */
export type StartPosition = 'start' | 'end' | Date | (string & {});

export function checkStartPosition({ log, name }: StreamContext, from: unknown = 'start'): StartPosition {
  if (from === 'start' || from === 'end' || (isDate(from) && !Number.isNaN(from.getTime()))) return from;
  if (typeof from === 'string' && parseMessageId(from, log.config.id)) return from;
  const expected = `'start', 'end', a valid Date or the id of a message of stream '${name}'`;
  throw new ArgumentError(`from must be ${expected}, not ${describeValue(from)}`);
}

/** Returns the offset, the same in every partition, of the first message that a checked `from` selects. */
export async function resolveStart({ log }: StreamContext, from: StartPosition): Promise<Offset> {
  if (from === 'start') return [0, 0];
  if (from === 'end') return [await log.findPosition(Infinity), 0];
  if (typeof from === 'string') return parseMessageId(from, log.config.id) as Offset;
  return [await log.findPosition(from.getTime()), 0];
}

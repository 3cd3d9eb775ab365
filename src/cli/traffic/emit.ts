import { createReadStream } from 'node:fs';
import { ArgumentError, getErrorMessage, HotrailError } from '../../common/errors.js';
import { type AttributesInput, encode } from '../../lwes/encode.js';
import { EncodeError } from '../../lwes/errors.js';
import { type Line, readLines } from '../json-lines.js';
import { CommandRun } from '../run.js';
import { reportErrorOnce } from '../status.js';
import { parseAttributeArguments, parseEventLine } from './event-input.js';
import type { EmitFlags } from './flags.js';
import { PacedSender } from './paced-sender.js';
import { loadSchema } from './schema-file.js';

type Encode = (name: string, attrs: AttributesInput) => Buffer;

/** Sufficient for the largest event with every character escaped. */
const MAX_LINE_BYTES = 4 * 2 ** 20;

async function emitRepeatedly(datagram: Buffer, flags: EmitFlags): Promise<void> {
  const count = flags.count ?? (flags.rate || flags.duration ? Infinity : 1);
  const run = new CommandRun({ ...flags, count });
  const sender = await PacedSender.open(flags, run);
  while (!run.signal.aborted) {
    const pending = sender.send(datagram);
    if (pending) await pending;
  }
  if (flags.count || flags.duration) run.setExitCodeIfInterrupted();
  await sender.close();
}

/** Returns the datagram, or an error message if the line is invalid. */
function encodeLine({ text, error: lineError }: Line, encodeEvent: Encode): Buffer | string {
  if (text === undefined) return lineError;
  try {
    const { name, attrs } = parseEventLine(text);
    return encodeEvent(name, attrs);
  } catch (error) {
    if (error instanceof HotrailError) return error.message;
    throw error;
  }
}

async function emitLines(encodeEvent: Encode, flags: EmitFlags): Promise<void> {
  const file = flags.file === '-' ? undefined : flags.file;
  const run = new CommandRun(flags);
  const sender = await PacedSender.open(flags, run);
  try {
    for await (const lines of readLines(
      run.abortOnStop(file ? createReadStream(file) : process.stdin),
      MAX_LINE_BYTES,
    )) {
      for (const line of lines) {
        if (run.signal.aborted) break;
        const outcome = encodeLine(line, encodeEvent);
        if (typeof outcome === 'string') {
          sender.rejectedCount++;
          reportErrorOnce(`${file ? `${file}:` : 'line '}${line.number}: ${outcome}`);
          continue;
        }
        const pending = sender.send(outcome);
        if (pending) await pending;
      }
    }
  } catch (error) {
    if (error instanceof HotrailError) throw error;
    if (!run.signal.aborted) reportErrorOnce(`${file ?? 'Standard input'} cannot be read: ${getErrorMessage(error)}`);
  }
  run.setExitCodeIfInterrupted();
  await sender.close();
}

export async function runEmit(name: string | undefined, attributeArguments: string[], flags: EmitFlags): Promise<void> {
  if (name !== undefined && flags.file) throw new ArgumentError('An event name cannot be combined with --file');
  if (name === undefined && !flags.file && process.stdin.isTTY) {
    throw new ArgumentError(
      'emit requires an event, as in "hotrail emit Ping n=1", or JSON Lines from a pipe or --file',
    );
  }
  if (name?.includes('='))
    throw new ArgumentError('The first argument must be the event name, as in "hotrail emit Ping n=1"');
  const schema = await loadSchema(flags.schema);
  const encodeEvent: Encode = schema ? (...event) => schema.encode(...event) : encode;
  if (name === undefined) return emitLines(encodeEvent, flags);
  let datagram: Buffer;
  try {
    datagram = encodeEvent(name, parseAttributeArguments(name, attributeArguments, schema));
  } catch (cause) {
    throw cause instanceof EncodeError ? new ArgumentError(cause.message, { cause }) : cause;
  }
  return emitRepeatedly(datagram, flags);
}

import { parseAddress } from '../../address/syntax.js';
import { ArgumentError, getErrorMessage } from '../../common/errors.js';
import type { Message } from '../../core/public.js';
import type { Stream } from '../../streams/stream.js';
import { StreamError } from '../../transports/stream-log.js';
import { parseJson, readLines } from '../json-lines.js';
import { CommandRun } from '../run.js';
import { reportErrorOnce } from '../status.js';
import { getTimeoutMs, runWithRouter } from './connection.js';
import type { PubFlags } from './flags.js';
import { parseValue } from './input.js';
import { restoreValueTypes } from './value-types.js';

/** A stream, or the router. */
type PublishTarget = Pick<Stream, 'publish' | 'flush'>;

/** JSON with `valueTypes` takes up to 27 bytes for each byte of an encoded value, whose default limit is 8 MiB. */
const MAX_LINE_BYTES = 256 << 20;

function publishLine(target: PublishTarget, topic: string | undefined, text: string, flags: PubFlags): boolean {
  const { header, type } = flags;
  if (topic !== undefined && !flags.envelope) {
    return target.publish(topic, flags.text ? text : parseJson(text), { headers: header, type });
  }
  const message = Object(parseJson(text)) as Partial<Message> & { valueTypes?: unknown };
  const address = topic ?? message.topic;
  if (typeof address !== 'string' || !('value' in message)) {
    throw new ArgumentError(
      topic === undefined
        ? 'Without a topic argument, each line must have the form {"topic": "a.b", "value": 1}'
        : 'With --envelope, each line must have the form {"value": 1}',
    );
  }
  const { timestamp } = message;
  return target.publish(address, restoreValueTypes(message.value, message.valueTypes), {
    headers: header ? { ...message.headers, ...header } : message.headers,
    type: type ?? message.type,
    // `parseJson` reads a timestamp beyond 2^53 as a bigint.
    timestamp: typeof timestamp === 'bigint' ? Number(timestamp) : timestamp,
  });
}

/** Publishes each line of standard input. An invalid line is reported and skipped. */
async function publishInput(
  target: PublishTarget,
  topic: string | undefined,
  flags: PubFlags,
  run: CommandRun,
): Promise<void> {
  for await (const lines of readLines(run.abortOnStop(process.stdin), MAX_LINE_BYTES, flags.text)) {
    let hasCapacity = true;
    for (const { number, text, error: lineError } of lines) {
      try {
        if (text === undefined) throw new ArgumentError(lineError);
        hasCapacity = publishLine(target, topic, text, flags) && hasCapacity;
      } catch (error) {
        // Such an error, unlike an invalid line, would also reject the lines that follow.
        if (error instanceof StreamError) {
          throw new StreamError(error.code, error.stream, `Stopped before line ${number}: ${error.message}`);
        }
        reportErrorOnce(`Line ${number}: ${getErrorMessage(error)}`);
      }
    }
    if (!hasCapacity) await target.flush({ timeout: getTimeoutMs(flags) });
  }
}

export async function runPub(topic: string | undefined, text: string | undefined, flags: PubFlags): Promise<void> {
  if (topic !== undefined) parseAddress(topic);
  else if (flags.text) throw new ArgumentError('--text requires a topic');
  if (flags.envelope && text !== undefined) throw new ArgumentError('--envelope reads standard input; omit the value');
  if (flags.store !== undefined && flags.stream === undefined) throw new ArgumentError('--store requires --stream');
  const value = text === undefined ? undefined : parseValue(text, flags.text);
  const run = new CommandRun({});
  await runWithRouter(flags, run, async (router) => {
    const target: PublishTarget =
      flags.stream === undefined ? router : await router.openStream(flags.stream, { create: false });
    try {
      if (text === undefined) await publishInput(target, topic, flags, run);
      else target.publish(topic as string, value, { headers: flags.header, type: flags.type });
    } catch (error) {
      if (!run.signal.aborted) throw error;
    }
    await target.flush({ timeout: getTimeoutMs(flags) });
  });
  run.setExitCodeIfInterrupted();
}

import { parseAddress } from '../../address/syntax.js';
import { stringifyValue } from '../../core/message-json.js';
import { RemoteError, type Router, TimeoutError } from '../../index.js';
import { escapeUnprintable, writeOutput } from '../output.js';
import { CommandRun } from '../run.js';
import { printStatus, reportError } from '../status.js';
import { getTimeoutMs, runWithRouter } from './connection.js';
import type { RequestFlags } from './flags.js';
import { parseValue } from './input.js';
import { formatValueTypesField, getValueTypes } from './value-types.js';

const formatValueFields = (value: unknown): string => `"value":${stringifyValue(value)}${formatValueTypesField(value)}`;

function printJson(json: string): Promise<void> {
  if (!process.stdout.isTTY) return writeOutput(`${json}\n`);
  return writeOutput(`${JSON.stringify(JSON.parse(json), null, 2).split('\n').map(escapeUnprintable).join('\n')}\n`);
}

/** A bare JSON value has no field for its types, so their loss is reported. */
function printReply(value: unknown, { envelope }: RequestFlags): Promise<void> {
  if (envelope) return printJson(`{${formatValueFields(value)}}`);
  if (value !== undefined && getValueTypes(value) !== undefined) {
    printStatus('warning: The reply has types that JSON lacks; --envelope prints them in valueTypes');
  }
  return printJson(stringifyValue(value));
}

async function sendRequest(
  router: Router,
  target: string,
  value: unknown,
  flags: RequestFlags,
  signal: AbortSignal,
): Promise<void> {
  const options = { signal, type: flags.type, headers: flags.header, timeout: getTimeoutMs(flags) };
  if (flags.send) return router.send(target, value, options);
  if (flags.broadcast) return printReply(await router.broadcast(target, value, options), flags);
  if (!flags.gather) return printReply(await router.request(target, value, options), flags);
  let replyCount = 0;
  const timeout = flags.timeout && options.timeout;
  for await (const { source, value: reply, error } of router.gather(target, value, { ...options, timeout })) {
    replyCount++;
    if (error) process.exitCode = 1;
    const fields = error
      ? `"error":${stringifyValue({ code: error.code, message: error.message })}`
      : formatValueFields(reply);
    await printJson(`{"source":${stringifyValue(source)},${fields}}`);
  }
  if (replyCount === 0) throw new TimeoutError('No node replied within --timeout');
}

export async function runRequest(target: string, text: string | undefined, flags: RequestFlags): Promise<void> {
  parseAddress(target);
  const value = text === undefined ? null : parseValue(text, flags.text);
  const run = new CommandRun({});
  await runWithRouter(flags, run, (router) =>
    sendRequest(router, target, value, flags, run.signal).catch((error) => {
      if (error instanceof RemoteError) reportError(`The handler failed with ${error.code}: ${error.message}`);
      else if (!run.signal.aborted) throw error;
    }),
  );
  run.setExitCodeIfInterrupted();
}

import { getErrorCode } from '../../common/errors.js';
import { stringifyValue } from '../../core/message-json.js';
import type { GroupInfo, StreamInfo } from '../../index.js';
import { runWithRouter } from '../messaging/connection.js';
import type { LocationFlags } from '../messaging/flags.js';
import { escapeUnprintable, writeOutput } from '../output.js';
import { CommandRun } from '../run.js';
import { formatCount, formatNumber, reportError } from '../status.js';
import { runWithStream } from './open.js';

const formatSeconds = (milliseconds: number): string => `${formatNumber(milliseconds / 1000)} s`;

function formatSize(name: string, { messageCount, byteCount, maxBytes, groups }: StreamInfo): string {
  const bytes = `${formatNumber(byteCount)} of ${formatCount(maxBytes, 'byte')}`;
  return `${name}: ${formatCount(messageCount, 'message')}, ${bytes}, ${formatCount(Object.keys(groups).length, 'group')}`;
}

function formatSettings({ key, partitions, maxAge, overflow }: StreamInfo): string {
  const keyText = key === null ? '(topic)' : key === true ? '(function)' : key;
  return `  key ${keyText}, partitions ${partitions}, maxAge ${formatSeconds(maxAge)}, overflow ${overflow}`;
}

function formatGroup([name, group]: [string, GroupInfo]): string[] {
  const { pattern, lag, oldestAge, memberCount, retries, deadLetters, missed, lastError } = group;
  const counts = Object.entries({ lag, members: memberCount, retries, 'dead letters': deadLetters, missed });
  const countsText = counts.map(([label, count]) => `${label} ${formatNumber(count)}`).join(', ');
  const line = `  group ${name} (${pattern}): ${countsText}, oldest unacknowledged ${formatSeconds(oldestAge)}`;
  return lastError ? [line, `    last error at ${new Date(lastError.time).toJSON()}: ${lastError.message}`] : [line];
}

/** Prints `textLines` on a terminal, and one line of JSON otherwise. */
function printInfo(name: string, info: StreamInfo, textLines: string[]): Promise<void> {
  const lines = process.stdout.isTTY ? textLines.map(escapeUnprintable) : [stringifyValue({ name, ...info })];
  return writeOutput(`${lines.join('\n')}\n`);
}

export async function runList(flags: LocationFlags): Promise<void> {
  const run = new CommandRun({});
  await runWithRouter(flags, run, async (router) => {
    for (const name of await router.listStreams()) {
      if (run.signal.aborted) break;
      try {
        const info = await (await router.openStream(name, { create: false })).getInfo();
        await printInfo(name, info, [formatSize(name, info)]);
      } catch (error) {
        const code = getErrorCode(error);
        if (code === 'ERR_STREAM_CORRUPT') reportError((error as Error).message);
        else if (code !== 'ERR_STREAM_NOT_FOUND' && code !== 'ERR_STREAM_DELETED') throw error;
      }
    }
  });
}

export function runInfo(name: string, flags: LocationFlags): Promise<void> {
  return runWithStream(name, flags, new CommandRun({}), async (stream) => {
    const info = await stream.getInfo();
    const groupLines = Object.entries(info.groups).flatMap(formatGroup);
    await printInfo(name, info, [formatSize(name, info), formatSettings(info), ...groupLines]);
  });
}

import { StreamError } from '../../index.js';
import { runWithRouter } from '../messaging/connection.js';
import { CommandRun } from '../run.js';
import { formatNumber, printSummary } from '../status.js';
import type { DeleteFlags, ResetFlags } from './flags.js';
import { createMissingGroupError, runWithStream } from './open.js';

export async function runReset(name: string, flags: ResetFlags): Promise<void> {
  const { group, from } = flags;
  const run = new CommandRun({});
  await runWithStream(name, flags, run, async (stream) => {
    await stream.resetGroup(group, { from });
    const lag = (await stream.getInfo()).groups[group]?.lag ?? 0;
    await printSummary(`Reset the group ${group} of ${name}; its lag is ${formatNumber(lag)}`, {
      stream: name,
      group,
      lag,
    });
  });
  run.setExitCodeIfInterrupted();
}

export async function runDelete(name: string, flags: DeleteFlags): Promise<void> {
  const { group } = flags;
  const run = new CommandRun({});
  await runWithRouter(flags, run, async (router) => {
    if (group !== undefined) {
      const stream = await router.openStream(name, { create: false });
      if (!(await stream.deleteGroup(group))) throw createMissingGroupError(name, group);
    } else if (!(await router.deleteStream(name))) {
      throw new StreamError('ERR_STREAM_NOT_FOUND', name, `Stream '${name}' does not exist`);
    }
    const subject = group === undefined ? `the stream ${name}` : `the group ${group} of ${name}`;
    await printSummary(`Deleted ${subject}`, { stream: name, group, deleted: true });
  });
  run.setExitCodeIfInterrupted();
}

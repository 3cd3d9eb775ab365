import { describeValue } from '../../common/validation.js';
import { type Router, type Stream, StreamError } from '../../index.js';
import { runWithRouter } from '../messaging/connection.js';
import type { LocationFlags } from '../messaging/flags.js';
import type { CommandRun } from '../run.js';

/** Runs `work` with the stream `name`, which must exist. */
export function runWithStream(
  name: string,
  flags: LocationFlags,
  run: CommandRun,
  work: (stream: Stream, router: Router) => Promise<void>,
): Promise<void> {
  return runWithRouter(flags, run, async (router) => work(await router.openStream(name, { create: false }), router));
}

export function createMissingGroupError(stream: string, group: string, advice = ''): StreamError {
  return new StreamError(
    'ERR_STREAM_NOT_FOUND',
    stream,
    `Stream '${stream}' has no group ${describeValue(group)}${advice}`,
  );
}

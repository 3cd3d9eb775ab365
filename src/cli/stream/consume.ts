import { fstatSync } from 'node:fs';
import { ArgumentError, getErrorMessage } from '../../common/errors.js';
import type { BatchOptions, StreamIterator, StreamMessage, StreamSubscription } from '../../index.js';
import { writeOutputDurably } from '../output.js';
import { CommandRun } from '../run.js';
import { printStatus, reportErrorOnce } from '../status.js';
import type { ConsumeFlags } from './flags.js';
import { formatJsonLine } from './message-line.js';
import { createMissingGroupError, runWithStream } from './open.js';

/** How long the reader of standard output has to accept the current line after the run has stopped. */
const STOP_TIMEOUT_MS = 1000;
/** The number of messages that may share one sync of a file. */
const MAX_BATCH_SIZE = 4096;

/** Writes one line at a time. The next iteration acknowledges a message, and `break` leaves it unacknowledged. */
async function writeToPipe(messages: StreamIterator<StreamMessage>, run: CommandRun): Promise<void> {
  let cancelWrite = (): void => {};
  void run.stopped.then(() => setTimeout(() => cancelWrite(), STOP_TIMEOUT_MS).unref());
  for await (const message of messages) {
    const { promise, resolve } = Promise.withResolvers<boolean>();
    cancelWrite = () => resolve(false);
    process.stdout.write(formatJsonLine(message), (error) => resolve(!error));
    if (!(await promise)) break;
    run.reserveEvents(1);
  }
}

/**
 * Writes and syncs one batch at a time. A batch is acknowledged as a whole, so one that exceeds `--count` is left
 * unwritten, and the group is joined again with a smaller batch size.
 */
async function writeToFile(
  subscribe: (batch: BatchOptions) => StreamIterator<StreamMessage[]>,
  run: CommandRun,
): Promise<void> {
  let exceedsCount: boolean;
  do {
    exceedsCount = false;
    for await (const messages of subscribe({ size: Math.min(MAX_BATCH_SIZE, run.remainingCount), maxWait: 0 })) {
      exceedsCount = messages.length > run.remainingCount;
      if (exceedsCount || !(await writeOutputDurably(messages.values().map(formatJsonLine)))) break;
      run.reserveEvents(messages.length);
    }
  } while (exceedsCount && !run.signal.aborted);
}

export async function runConsume(name: string, pattern: string | undefined, flags: ConsumeFlags): Promise<void> {
  const { group, create, from, follow } = flags;
  if (from !== undefined && !create) {
    throw new ArgumentError('--from requires --create; hotrail stream reset moves an existing group');
  }
  const run = new CommandRun(flags);
  await runWithStream(name, flags, run, async (stream) => {
    const { groups } = await stream.getInfo();
    const groupPattern = Object.hasOwn(groups, group) ? groups[group].pattern : undefined;
    if (groupPattern === undefined && !create) throw createMissingGroupError(name, group, '; --create creates it');
    const subscribedPattern = pattern ?? groupPattern ?? '*';
    const options = { group, from, follow, signal: run.signal };
    let isAnnounced = false;
    function announceSubscription<Messages extends StreamSubscription>(messages: Messages): Messages {
      if (!isAnnounced)
        messages.ready.then(
          () => printStatus(`Consuming ${messages.pattern} from ${name} in the group ${group}`),
          () => {},
        );
      isAnnounced = true;
      return messages;
    }
    const written = fstatSync(process.stdout.fd).isFile()
      ? writeToFile((batch) => announceSubscription(stream.subscribe(subscribedPattern, { ...options, batch })), run)
      : writeToPipe(announceSubscription(stream.subscribe(subscribedPattern, options)), run);
    // The router's `onError` also receives the error that ends a subscription.
    await written.catch((error) => reportErrorOnce(getErrorMessage(error)));
  });
  // A cancelled write would keep the process alive.
  if (process.stdout.writableLength > 0) process.exit();
}

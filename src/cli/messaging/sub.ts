import { AddressIndex } from '../../address/address-index.js';
import type { Message } from '../../core/public.js';
import { defaultEngine } from '../../engine/load.js';
import { LineBuffer } from '../line-buffer.js';
import { writeOutput, writeOutputBlocking } from '../output.js';
import { CommandRun } from '../run.js';
import { formatCount, printStatus, reportError, reportErrorOnce } from '../status.js';
import { runWithRouter } from './connection.js';
import type { SubFlags } from './flags.js';
import { formatMessageJson, formatMessageText } from './message-format.js';

const MAX_UNREAD_BYTES = 16 << 20;

export async function runSub(patterns: string[], flags: SubFlags): Promise<void> {
  const patternIndexes = new AddressIndex<number>(defaultEngine);
  for (const [patternIndex, pattern] of patterns.entries()) patternIndexes.add(pattern, patternIndex);
  const run = new CommandRun(flags);
  const { isTTY } = process.stdout;
  const formatMessage = isTTY ? formatMessageText : formatMessageJson;
  const output = new LineBuffer(isTTY ? writeOutput : writeOutputBlocking);
  let droppedCount = 0;

  function onMessage(message: Message, patternIndex: number): void {
    // If several patterns match, only the first one prints the message.
    if (run.signal.aborted || (patternIndex > 0 && patternIndexes.match(message.topic)[0] < patternIndex)) return;
    if (process.stdout.writableLength > MAX_UNREAD_BYTES) {
      if (droppedCount++ === 0)
        reportErrorOnce(`Dropping messages: standard output has more than ${MAX_UNREAD_BYTES} unread bytes`);
    } else if (run.reserveEvents(1)) {
      output.append(`${formatMessage(message)}\n`);
    }
  }

  await runWithRouter(flags, run, async (router) => {
    const ready = Promise.all(
      patterns.map(
        (pattern, patternIndex) =>
          router.subscribe(pattern, (message) => onMessage(message, patternIndex), { replay: flags.replay }).ready,
      ),
    );
    await Promise.race([ready, run.stopped]);
    printStatus(`Subscribed to ${patterns.join(' ')}`);
    await run.stopped;
    const missed = router.stats().network?.missed ?? 0;
    if (missed > 0) reportError(`Missed ${formatCount(missed, 'message')} from the broker`);
  });
  await output.flush();
  if (droppedCount > 0) reportError(`Dropped ${formatCount(droppedCount, 'message')}`);
}

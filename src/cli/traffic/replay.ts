import { EventDispatcher } from '../../channels/lwes/event-dispatcher.js';
import { getRecordLength, HEADER_BYTES, readReceiptTime } from '../../engine/kernels/record.js';
import { defaultEngine } from '../../engine/load.js';
import { MAX_EVENT_BYTES } from '../../lwes/value-writer.js';
import { CommandRun } from '../run.js';
import { reportErrorOnce } from '../status.js';
import type { ReplayFlags } from './flags.js';
import { JournalSource } from './journal-source.js';
import { PacedSender } from './paced-sender.js';
import { Selection } from './selection.js';

/** A smaller backward step in time is reordering. A larger one is a different clock or an earlier file. */
const MAX_DISORDER_MS = 1000;

/** Returns a function that maps a record's receipt time to its delay after the previous record. */
function createGapCalculator(speed: number): (timeMs: number) => number {
  let latest = Infinity;
  return (timeMs) => {
    const gap = timeMs - latest;
    if (gap > 0 || gap < -MAX_DISORDER_MS) latest = timeMs;
    return Math.max(0, gap) / speed;
  };
}

export async function runReplay(files: string[], flags: ReplayFlags): Promise<void> {
  const selection = await Selection.createForWholeEvents(flags);
  const run = new CommandRun(flags);
  const source = new JournalSource(files, flags.addressOrder);
  const sender = await PacedSender.open(flags, run, () => source.progressPrefix);
  const getGapMs = flags.rate ? undefined : createGapCalculator(flags.speed);
  const dispatcher = new EventDispatcher(defaultEngine);
  const selected: Buffer[] = [];
  const queue = selection.forwardRecords(dispatcher, (records) => selected.push(records));

  for await (const batch of source.readBatches(run)) {
    dispatcher.push(batch, batch.length);
    await queue.waitForPending();
    for (const records of selected.splice(0)) {
      for (let offset = 0; offset < records.length && !run.signal.aborted; offset += getRecordLength(records, offset)) {
        const datagram = records.subarray(offset + HEADER_BYTES, offset + getRecordLength(records, offset));
        if (datagram.length > MAX_EVENT_BYTES) {
          sender.rejectedCount++;
          reportErrorOnce(`Skipped a datagram of ${datagram.length} bytes (limit ${MAX_EVENT_BYTES})`);
          continue;
        }
        const pending = sender.send(datagram, getGapMs?.(readReceiptTime(records, offset) / 1000));
        if (pending) await pending;
      }
    }
  }
  sender.rejectedCount += selection.uncheckedCount;
  run.setExitCodeIfInterrupted();
  await sender.close();
}

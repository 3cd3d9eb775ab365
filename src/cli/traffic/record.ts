import { LimitError } from '../../common/errors.js';
import { JournalWriter } from '../../lwes/journal/writer.js';
import { CommandRun } from '../run.js';
import {
  createRateFormatter,
  formatCount,
  formatNumber,
  printStatus,
  printSummary,
  reportErrorOnce,
  showProgress,
} from '../status.js';
import { ChannelSource } from './channel-source.js';
import type { RecordFlags } from './flags.js';
import { Selection, sliceRecords } from './selection.js';

function createJournal(file: string, flags: RecordFlags, run: CommandRun): Promise<JournalWriter> {
  return JournalWriter.create(file, {
    gzip: flags.gzip,
    addressOrder: flags.addressOrder,
    siteId: flags.siteId,
    rotateBytes: flags.rotateSize,
    rotateSeconds: flags.rotateEvery,
    rotateEvent: flags.rotateEvent,
    onRotate: (path) => printStatus(`Rotated to ${path}`),
    // Closing the journal throws the same error.
    onError: () => run.stop(),
  });
}

export async function runRecord(file: string, flags: RecordFlags): Promise<void> {
  const selection = await Selection.createForWholeEvents(flags);
  const run = new CommandRun(flags);
  // Bind first, so that a port in use leaves no file. Records are buffered until the journal is open.
  const source = await ChannelSource.open(flags.from, flags);
  const bufferedRecords: Buffer[] = [];
  let onRecords = (records: Buffer): unknown => bufferedRecords.push(Buffer.from(records));
  const queue = selection.forwardRecords(source.channel.sink, (records) => onRecords(records));
  const journal = await createJournal(file, flags, run).catch(async (error) => {
    await source.close();
    throw error;
  });

  let unwrittenCount = 0;
  onRecords = (records) => {
    const { bytes, count } = sliceRecords(records, run.remainingCount);
    try {
      journal.writeBatch(bytes);
      run.reserveEvents(count);
    } catch (error) {
      unwrittenCount += count;
      if (error instanceof LimitError) reportErrorOnce(`Dropping events: the write buffer of ${file} is full`);
    }
  };
  for (const records of bufferedRecords.splice(0)) onRecords(records);

  // On a terminal, SIGHUP means that the terminal was closed.
  process.on('SIGHUP', () => (process.stderr.isTTY ? run.stop() : journal.rotate().catch(() => {})));
  source.printAddress();
  const formatRate = createRateFormatter('event');
  const dropped = () => source.droppedCount + selection.uncheckedCount + unwrittenCount;
  const endProgress = showProgress(
    flags.progress,
    () => `recorded ${formatRate(journal.records)}; dropped ${formatNumber(dropped())}`,
  );

  await run.stopped;
  await source.close();
  await queue.waitForPending();
  await journal.close().finally(endProgress);
  const summary = { recorded: journal.records, dropped: dropped() };
  await printSummary(
    `Recorded ${formatCount(summary.recorded, 'event')}, and dropped ${formatNumber(summary.dropped)}`,
    summary,
  );
}

import { Socket } from 'node:net';
import { InvalidArgumentError } from 'commander';
import { EventDispatcher } from '../../channels/lwes/event-dispatcher.js';
import { takeRecords } from '../../channels/lwes/record-backlog.js';
import { ArgumentError } from '../../common/errors.js';
import type { EventQueue } from '../../common/event-queue.js';
import { describeValue } from '../../common/validation.js';
import { getRecordLength, HEADER_BYTES } from '../../engine/kernels/record.js';
import { defaultEngine } from '../../engine/load.js';
import type { Schema } from '../../lwes/schema/schema.js';
import { parseLocalAddress, type SocketAddress } from '../arguments.js';
import { CommandRun } from '../run.js';
import {
  createRateFormatter,
  formatCount,
  formatNumber,
  printStatus,
  reportError,
  reportErrorOnce,
  showProgress,
} from '../status.js';
import { ChannelSource } from './channel-source.js';
import { EventPrinter } from './event-printer.js';
import { DEFAULT_CHANNEL, type TailFlags } from './flags.js';
import { JournalSource } from './journal-source.js';
import { loadSchema } from './schema-file.js';
import { Selection, sliceRecords } from './selection.js';
import { TypedEventFormatter } from './typed-events.js';

const GATEWAY_URL = /^wss?:\/\//i;
/** Any other source is a file. A `./` prefix forces a name to be read as a file. */
const CHANNEL_ADDRESS = /^[^/\\]*:\d+$/;
const OUTPUT_TIMEOUT_MS = 1000;

function parseChannel(text: string): SocketAddress {
  try {
    return parseLocalAddress(text);
  } catch (error) {
    throw error instanceof InvalidArgumentError
      ? new ArgumentError(`${describeValue(text)} is not a valid channel. ${error.message}`)
      : error;
  }
}

/** Filters events in this process, validates them against `schema` if it is set, and prints them. */
class LocalTail {
  #invalidCount = 0;

  constructor(
    private readonly flags: TailFlags,
    private readonly run: CommandRun,
    private readonly printer: EventPrinter,
    private readonly selection: Selection,
    private readonly schema: Schema | undefined,
  ) {}

  async tailChannel(endpoint: SocketAddress): Promise<void> {
    const source = await ChannelSource.open(endpoint, this.flags);
    const queue = this.#attach(source.channel.sink);
    source.printAddress();
    const endProgress = this.#showProgress(() => '', source.channel.sink);
    await this.run.stopped;
    await source.close();
    await queue.waitForPending();
    endProgress();
    this.#report(source.channel.sink);
  }

  async tailJournals(files: string[]): Promise<void> {
    // A journal can be read again, so after an interrupt the process exits even if its output is unread.
    this.run.onInterruption(() => setTimeout(() => process.exit(), OUTPUT_TIMEOUT_MS).unref());
    const source = new JournalSource(files, this.flags.addressOrder);
    const dispatcher = new EventDispatcher(defaultEngine);
    const queue = this.#attach(dispatcher);
    const endProgress = this.#showProgress(() => source.progressPrefix, dispatcher);
    for await (const batch of source.readBatches(this.run)) {
      dispatcher.push(batch, batch.length);
      await queue.waitForPending();
      await this.printer.written;
    }
    endProgress();
    this.#report(dispatcher);
  }

  #attach(dispatcher: EventDispatcher): EventQueue {
    const { selection, printer, schema } = this;
    if (!schema && !this.flags.types)
      return selection.openQueue(dispatcher, 'lines', (queue) => printer.printQueue(queue));
    const printRecords = this.#createRecordPrinter();
    return selection.openQueue(dispatcher, 'records', (queue) => {
      const { bytes: records } = sliceRecords(takeRecords(queue), this.run.remainingCount);
      for (let offset = 0; schema && offset < records.length; offset += getRecordLength(records, offset)) {
        const violations = schema.validate(
          records.subarray(offset + HEADER_BYTES, offset + getRecordLength(records, offset)),
        );
        if (violations.length > 0) this.#invalidCount++;
        for (const { message } of violations) reportErrorOnce(message);
      }
      printRecords(records);
    });
  }

  #createRecordPrinter(): (records: Buffer) => void {
    const { selection, printer } = this;
    if (this.flags.types) {
      const formatter = new TypedEventFormatter(selection.requests);
      return (records) => printer.printOrDropEvents(formatter.formatRecords(records));
    }
    const checked = new EventDispatcher(defaultEngine);
    const json: EventQueue = checked.openQueue({ requests: selection.requests, filters: [], format: 'lines' }, () =>
      printer.printQueue(json),
    );
    return (records) => checked.pushAll(records);
  }

  /** Off by default if standard output is a pipe or a terminal, because the events may be displayed there. */
  #showProgress(getProgressPrefix: () => string, dispatcher: EventDispatcher): () => void {
    const formatRate = createRateFormatter('event');
    const isEnabled = this.flags.progress ?? (process.stdout instanceof Socket ? false : undefined);
    return showProgress(
      isEnabled,
      () =>
        `${getProgressPrefix()}read ${formatRate(dispatcher.validCount)}; printed ${formatNumber(this.printer.printedCount)}`,
    );
  }

  #report({ malformedCount: malformed }: EventDispatcher): void {
    const droppedCount = this.printer.droppedCount + this.selection.uncheckedCount;
    if (malformed > 0) printStatus(`Skipped ${formatCount(malformed, 'malformed datagram')}`);
    if (droppedCount > 0) reportError(`Dropped ${formatCount(droppedCount, 'event')}`);
    if (this.#invalidCount > 0) reportError(`${formatCount(this.#invalidCount, 'event')} violated the schema`);
  }
}

export async function runTail(sources: string[], flags: TailFlags): Promise<void> {
  const liveSource = sources.find((source) => GATEWAY_URL.test(source) || CHANNEL_ADDRESS.test(source));
  if (liveSource && sources.length > 1)
    throw new ArgumentError('tail accepts one channel, one gateway, or any number of journals');
  const isGateway = liveSource !== undefined && GATEWAY_URL.test(liveSource);
  if (isGateway && (flags.schema || flags.types)) {
    throw new ArgumentError(
      `--${flags.schema ? 'schema' : 'types'} requires wire types, which a gateway does not send`,
    );
  }
  if (!isGateway && flags.channel)
    throw new ArgumentError('--channel requires a gateway URL; to listen locally, pass ip:port as the source');

  const run = new CommandRun(flags);
  const printer = new EventPrinter(run, flags.format);
  if (isGateway) return (await import('./gateway-source.js')).tailGateway(liveSource, flags, run, printer);
  const local = new LocalTail(flags, run, printer, await Selection.create(flags), await loadSchema(flags.schema));
  if (liveSource || sources.length === 0)
    return local.tailChannel(liveSource ? parseChannel(liveSource) : DEFAULT_CHANNEL);
  return local.tailJournals(sources);
}

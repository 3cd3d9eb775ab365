import type { EventQueue } from '../../common/event-queue.js';
import { defaultEngine } from '../../engine/load.js';
import { escapeUnprintable, writeOutput, writeOutputBlocking } from '../output.js';
import type { CommandRun } from '../run.js';
import { reportErrorOnce } from '../status.js';
import { formatEventText } from './event-text.js';
import type { TailFlags } from './flags.js';

const NEWLINE = 0x0a;
const MAX_UNREAD_BYTES = 16 * 2 ** 20;

/** Writes events to standard output. JSON for a pipe or a file is never decoded to a string. */
export class EventPrinter {
  printedCount = 0;
  /** The number of events dropped because standard output had more than MAX_UNREAD_BYTES buffered. */
  droppedCount = 0;
  /** Resolves when the last write has completed. */
  written: Promise<void> = Promise.resolve();
  readonly #run: CommandRun;
  readonly #formatLine: ((json: string) => string) | undefined;
  /** Only the native engine keeps receiving while the event loop is blocked on a write. */
  readonly #print = defaultEngine.name === 'native' && !process.stdout.isTTY ? writeOutputBlocking : writeOutput;
  #buffer = Buffer.alloc(0);

  constructor(run: CommandRun, format: TailFlags['format']) {
    this.#run = run;
    const { isTTY } = process.stdout;
    if (format ? format === 'text' : isTTY) this.#formatLine = (json) => escapeUnprintable(formatEventText(json));
    else if (isTTY) this.#formatLine = escapeUnprintable;
  }

  /** Drains `queue`, whose format is JSON lines. */
  printQueue(queue: EventQueue): void {
    const { count, byteLength } = queue;
    const unreadBytes = process.stdout.writableLength;
    const isInUse = unreadBytes > 0;
    if (isInUse || this.#buffer.length <= byteLength) {
      this.#buffer = Buffer.allocUnsafeSlow(isInUse ? byteLength + 1 : 2 * byteLength);
    }
    const buffer = this.#buffer;
    if (unreadBytes > MAX_UNREAD_BYTES) {
      queue.take(count, buffer, 0);
      this.#drop(count);
      return;
    }

    const allowedCount = this.#run.reserveEvents(count);
    const end = queue.measureBytes(allowedCount) + 1;
    queue.take(count, buffer, 0);
    if (allowedCount === 0) return;
    buffer[end - 1] = NEWLINE;
    this.#write(
      this.#formatLine ? buffer.toString('utf8', 0, end - 1).split('\n') : buffer.subarray(0, end),
      allowedCount,
    );
  }

  printEvents(events: string[]): void {
    const allowedCount = this.#run.reserveEvents(events.length);
    if (allowedCount > 0) this.#write(events.slice(0, allowedCount), allowedCount);
  }

  /** `printEvents` for a source that cannot be paused: drops `events` while MAX_UNREAD_BYTES are unread. */
  printOrDropEvents(events: string[]): void {
    if (process.stdout.writableLength > MAX_UNREAD_BYTES) this.#drop(events.length);
    else this.printEvents(events);
  }

  #drop(count: number): void {
    this.droppedCount += count;
    reportErrorOnce(`Dropping events: standard output has more than ${MAX_UNREAD_BYTES} unread bytes`);
  }

  #write(lines: Buffer | string[], count: number): void {
    const formatLine = this.#formatLine;
    this.printedCount += count;
    this.written = this.#print(
      Array.isArray(lines) ? `${(formatLine ? lines.map(formatLine) : lines).join('\n')}\n` : lines,
    );
  }
}

import { fdatasync, writeFileSync, writeSync } from 'node:fs';
import { promisify } from 'node:util';
import { getErrorCode } from '../common/errors.js';
import { LineBuffer } from './line-buffer.js';
import { waitForStopSignal } from './signals.js';

/** Control characters, line separators, and bidirectional controls. */
const UNPRINTABLE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

const READER_IDLE_TIMEOUT_MS = 250;
/** Signal handlers and broker pings are delayed while the event loop is blocked. */
const MAX_BLOCKING_MS = 1000;
const sleepCell = new Int32Array(new SharedArrayBuffer(4));
let blockingDeadline: number | undefined;

/** Escapes untrusted `text` so that it is one line with no terminal control sequence. JSON keeps its value. */
export function escapeUnprintable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Aborts on SIGINT, SIGTERM or a write error on standard output. An error other than EPIPE sets exit code 1. */
export function createInterruptSignal(): AbortSignal {
  const controller = new AbortController();
  void waitForStopSignal().then(() => controller.abort());
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE' && !controller.signal.aborted) {
      console.error(`error: Cannot write to standard output: ${error.message}`);
      process.exitCode = 1;
    }
    controller.abort();
  });
  return controller.signal;
}

/** Resolves when `text` is written or the write fails. `createInterruptSignal` reports the failure. */
export function writeOutput(text: string | Uint8Array): Promise<void> {
  return new Promise((resolve) => process.stdout.write(text, () => resolve()));
}

/** For a regular file as standard output. Resolves with whether all of `lines` were written and synced to the disk. */
export async function writeOutputDurably(lines: Iterable<string>): Promise<boolean> {
  const { stdout } = process;
  // `stdout.write` reports a partial write to a file, as on a full disk, as a success.
  const output = new LineBuffer((text) => writeFileSync(stdout.fd, text));
  try {
    for (const line of lines) output.append(line);
    output.flush();
    await promisify(fdatasync)(stdout.fd);
    return true;
  } catch (error) {
    stdout.emit('error', error);
    return false;
  }
}

/** All writes in one event loop iteration share one deadline. */
function getBlockingDeadline(): number {
  if (blockingDeadline === undefined) {
    blockingDeadline = performance.now() + MAX_BLOCKING_MS;
    setImmediate(() => (blockingDeadline = undefined));
  }
  return blockingDeadline;
}

/**
 * `writeOutput` for a source that cannot be paused. A pipe accepts 64 KiB per event loop iteration, while a socket can
 * deliver megabytes, so this blocks for up to MAX_BLOCKING_MS while the reader makes progress.
 */
export function writeOutputBlocking(text: string | Buffer): Promise<void> {
  let unwritten = typeof text === 'string' ? Buffer.from(text) : text;
  const deadline = getBlockingDeadline();
  const getIdleDeadline = () => Math.min(deadline, performance.now() + READER_IDLE_TIMEOUT_MS);
  let idleDeadline = getIdleDeadline();
  while (unwritten.length > 0 && process.stdout.writableLength === 0 && performance.now() < idleDeadline) {
    try {
      unwritten = unwritten.subarray(writeSync(process.stdout.fd, unwritten));
      idleDeadline = getIdleDeadline();
    } catch (error) {
      // `writeOutput` below gets the same error, which `process.stdout` then emits.
      if (getErrorCode(error) !== 'EAGAIN') break;
      Atomics.wait(sleepCell, 0, 0, 0.1);
    }
  }
  return unwritten.length > 0 ? writeOutput(unwritten) : Promise.resolve();
}

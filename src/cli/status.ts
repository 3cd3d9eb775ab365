// Status messages, errors and progress. They go to standard error, because standard output carries the results.
import { ErrorThrottle } from '../common/error-throttle.js';
import { escapeUnprintable, writeOutput } from './output.js';

const CLEAR_LINE = '\r\x1b[K';
const TERMINAL_INTERVAL_MS = 250;
const LOG_INTERVAL_MS = 2000;
/** The number of invalid input lines or events is unbounded. */
const MAX_REPORTED_ERRORS = 100;

const errorThrottle = new ErrorThrottle({ maxPerInterval: MAX_REPORTED_ERRORS + 1 });
let reportedErrorCount = 0;

export const formatNumber = (count: number): string => String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ',');
export const formatCount = (count: number, noun: string): string =>
  `${formatNumber(count)} ${noun}${count === 1 ? '' : 's'}`;

export function printStatus(message: string): void {
  console.error('%s', `${process.stderr.isTTY ? CLEAR_LINE : ''}${escapeUnprintable(message)}`);
}

/** Prints `message` and sets the exit code to 1. The command continues. */
export function reportError(message: string): void {
  process.exitCode = 1;
  printStatus(`error: ${message}`);
}

/** `reportError` for errors that can repeat. Prints each distinct `message` once, up to MAX_REPORTED_ERRORS. */
export function reportErrorOnce(message: string): void {
  if (!errorThrottle.allow(message)) return;
  const isPastLimit = ++reportedErrorCount > MAX_REPORTED_ERRORS;
  reportError(isPastLimit ? `Errors after the first ${MAX_REPORTED_ERRORS} are not printed` : message);
}

/** Prints a command's result: `sentence` on a terminal, and `fields` as a line of JSON otherwise. */
export function printSummary(sentence: string, fields: object): Promise<void> {
  return writeOutput(`${process.stdout.isTTY ? escapeUnprintable(sentence) : JSON.stringify(fields)}\n`);
}

/** Prints `formatProgress()` periodically until the returned function is called. By default, only on a terminal. */
export function showProgress(isEnabled: boolean | undefined, formatProgress: () => string): () => void {
  const { stderr } = process;
  if (!(isEnabled ?? stderr.isTTY)) return () => {};
  const redraw = () =>
    stderr.write(CLEAR_LINE + escapeUnprintable(formatProgress()).slice(0, (stderr.columns || 80) - 1));
  const timer = stderr.isTTY
    ? setInterval(redraw, TERMINAL_INTERVAL_MS)
    : setInterval(() => printStatus(formatProgress()), LOG_INTERVAL_MS);
  timer.unref();
  return () => {
    clearInterval(timer);
    if (stderr.isTTY) stderr.write(CLEAR_LINE);
  };
}

/** Returns a function that formats a cumulative `count` with its rate since the previous call. */
export function createRateFormatter(noun: string): (count: number) => string {
  let last = { count: 0, time: performance.now() };
  return (count) => {
    const time = performance.now();
    const rate = ((count - last.count) * 1000) / (time - last.time || 1);
    last = { count, time };
    return `${formatCount(count, noun)}, ${formatNumber(rate)}/s`;
  };
}

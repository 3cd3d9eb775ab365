import { appendFileSync, renameSync, statSync } from 'node:fs';
import { type DestinationStream, type Logger, pino } from 'pino';
import { ErrorThrottle } from '../../common/error-throttle.js';
import { ArgumentError, getErrorMessage, HotrailError } from '../../common/errors.js';
import { escapeUnprintable } from '../output.js';

export interface LogOptions {
  level: string;
  file?: string;
  /** The size at which `file` is renamed to `file.1`. */
  fileBytes: number;
}

/** The limit for each distinct message, because clients can trigger any number of log lines. */
const MAX_LINES_PER_SECOND = 20;
/** Lines are dropped while standard output has this many bytes buffered. */
const MAX_UNREAD_BYTES = 1 << 20;

/** Reopens `path` for each line, so that an external tool may move it at any time. The line rate is low. */
function openRollingFile(path: string, maxBytes: number): DestinationStream {
  try {
    appendFileSync(path, '');
  } catch (cause) {
    throw new ArgumentError(`Cannot write to --log-file: ${getErrorMessage(cause)}`, { cause });
  }
  return {
    write(line) {
      try {
        const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
        if (size > 0 && size + Buffer.byteLength(line) > maxBytes) renameSync(path, `${path}.1`);
        appendFileSync(path, line);
      } catch (error) {
        console.error(`Cannot write to --log-file: ${getErrorMessage(error)}`);
      }
    },
  };
}

/** Ignores write errors, so that the server keeps running after the reader of its output exits. */
function openStandardOutput(): DestinationStream {
  const { stdout } = process;
  stdout.on('error', () => {});
  return { write: (line) => stdout.writable && stdout.writableLength < MAX_UNREAD_BYTES && stdout.write(line) };
}

/** Selects the fields to log. A client library's error may also contain the failed command, including a password. */
export function getErrorFields(error: Error): object {
  const { message, code, stack } = error as NodeJS.ErrnoException;
  return { code, detail: message, stack: error instanceof HotrailError ? undefined : stack };
}

export function createLogger({ level, file, fileBytes }: LogOptions): Logger {
  const streams =
    file === undefined ? [openStandardOutput()] : [openStandardOutput(), openRollingFile(file, fileBytes)];
  const throttles = new Map<unknown, ErrorThrottle>();

  function createThrottle(message: unknown): ErrorThrottle {
    setTimeout(reportSuppressed, 1000, message).unref();
    return new ErrorThrottle({ maxPerInterval: MAX_LINES_PER_SECOND });
  }

  function reportSuppressed(message: unknown): void {
    const suppressed = throttles.get(message)?.reset() ?? 0;
    throttles.delete(message);
    if (suppressed > 0) log.warn({ message, suppressed }, 'Repeated lines suppressed');
  }

  const log: Logger = pino(
    {
      level,
      base: undefined,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      hooks: {
        streamWrite: (line) => `${escapeUnprintable(line.trimEnd())}\n`,
        logMethod(args, method) {
          // `args` is a new array for each call, so the throttle counts lines.
          if (throttles.getOrInsertComputed(args.at(-1), createThrottle).allow(args)) method.apply(this, args);
        },
      },
    },
    pino.multistream(streams.map((stream) => ({ level, stream }))),
  );
  return log;
}

import { InvalidArgumentError } from 'commander';
import { ArgumentError, getErrorMessage } from '../../common/errors.js';
import { describeValue } from '../../common/validation.js';
import type { Router, Stream, StreamOptions } from '../../index.js';
import { retryWhileUnavailable } from '../../streams/backoff.js';
import { checkIdentifier, checkStreamOptions } from '../../streams/options.js';
import { parseAge, parseByteSize } from '../arguments.js';
import { printStatus } from '../status.js';
import type { ServeFlags } from './flags.js';
import type { StreamSetting } from './stream-flags.js';

function parseBoolean(text: string): boolean {
  if (text === 'true' || text === 'false') return text === 'true';
  throw new InvalidArgumentError('It must be true or false.');
}

/** Other text is returned unchanged, for `checkStreamOptions` to reject with the option's range. */
const parseInteger = (text: string): number | string => (/^\d+$/.test(text) ? Number(text) : text);

/** The parsers of the options whose type is not a string. */
const TEXT_PARSERS = new Map<string, (text: string) => unknown>([
  ['partitions', parseInteger],
  ['replicas', parseInteger],
  ['maxBytes', parseByteSize],
  ['maxAge', (text) => (text === '0' || text === 'Infinity' ? Number(text) : parseAge(text))],
  ['local', parseBoolean],
  ['create', parseBoolean],
]);

function parseOption(key: string, value: unknown): unknown {
  try {
    return typeof value === 'string' ? (TEXT_PARSERS.get(key)?.(value) ?? value) : value;
  } catch (cause) {
    throw new ArgumentError(`${key} (${describeValue(value)}) is invalid. ${getErrorMessage(cause)}`, { cause });
  }
}

function parseOptions({ name, ...fields }: StreamSetting, { store, transport }: ServeFlags): StreamOptions {
  try {
    const entries = Object.entries(fields).map(([key, value]) => [key, parseOption(key, value)]);
    const options: StreamOptions = Object.fromEntries(entries);
    checkStreamOptions(options);
    if (!store && options.local) throw new ArgumentError('local requires --store');
    if (!store && !transport) throw new ArgumentError('A stream requires --store or --transport');
    return options;
  } catch (cause) {
    throw new ArgumentError(`--stream ${describeValue(name)}: ${getErrorMessage(cause)}`, { cause });
  }
}

/** Returns the options of each stream by name. Validates them, and the listeners' references, before any is created. */
export function getDeclaredStreams(flags: ServeFlags): Map<string, StreamOptions> {
  const { stream: settings = [], listen = [], listenStream, http = [], httpStream, udp = [], udpStream } = flags;
  const declared = new Map<string, StreamOptions>();
  for (const setting of settings) {
    const name = checkIdentifier('The name of a --stream', setting.name);
    if (declared.has(name)) throw new ArgumentError(`--stream ${describeValue(name)} is declared twice`);
    declared.set(name, parseOptions(setting, flags));
  }
  if (listenStream !== undefined && listen.length === 0) throw new ArgumentError('--listen-stream requires --listen');
  if (listen.some(({ stream = listenStream, forward = flags.forward }) => forward && stream !== undefined)) {
    throw new ArgumentError('A listener that appends to a stream cannot also use --forward');
  }
  for (const name of [
    listenStream,
    httpStream,
    udpStream,
    ...[...listen, ...http, ...udp].map(({ stream }) => stream),
  ]) {
    if (name === undefined || declared.has(name)) continue;
    throw new ArgumentError(`The listener's stream ${describeValue(name)} is not declared with --stream`);
  }
  return declared;
}

/** Opens the streams, and retries while the broker is unavailable. Returns `undefined` if `stopped` resolves first. */
export async function openStreams(
  router: Router,
  declared: Map<string, StreamOptions>,
  stopped: Promise<unknown>,
  onError: (error: Error) => void,
): Promise<Map<string, Stream> | undefined> {
  const controller = new AbortController();
  const aborted = stopped.then(() => controller.abort());
  const streams = new Map<string, Stream>();
  for (const [name, options] of declared) {
    const opening = retryWhileUnavailable(() => router.openStream(name, options), onError, controller.signal);
    const stream = await Promise.race([aborted, opening]);
    if (!stream) return undefined;
    streams.set(name, stream);
    printStatus(`Opened the stream ${name}`);
  }
  return streams;
}

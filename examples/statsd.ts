// A statsd receiver. Run `node examples/statsd.ts 8125`, then `echo 'page.views:1|c' | nc -uw0 127.0.0.1 8125`.
import { createRouter } from 'hotrail';
import { type DatagramDecoder, listenUdp } from 'hotrail/udp';

export interface Metric {
  /** The members of a set are text. */
  value: number | string;
  sampleRate: number;
  /** True for a gauge with a sign, which changes its previous value. */
  isDelta: boolean;
  tags: string[];
}

const TYPE_NAMES = new Map([
  ['c', 'counter'],
  ['g', 'gauge'],
  ['ms', 'timer'],
  ['h', 'histogram'],
  ['d', 'distribution'],
  ['s', 'set'],
]);

/** Parses `name:value|type`, optionally followed by `|@sampleRate` and `|#tag,tag`. */
function parseLine(line: string): [topic: string, metric: Metric] {
  const [sample, typeCode, ...extensions] = line.split('|');
  const [, name, text] = /^([^:]+):(.+)$/.exec(sample) ?? [];
  const type = TYPE_NAMES.get(typeCode);
  if (name === undefined || type === undefined) throw new SyntaxError(`Expected name:value|type, not ${line}`);
  const getExtension = (marker: string) => extensions.find((field) => field.startsWith(marker))?.slice(1);
  const value = type === 'set' ? text : Number(text);
  if (type !== 'set' && (text.trim() === '' || !Number.isFinite(value))) {
    throw new SyntaxError(`The value of ${name} must be a number, not ${text}`);
  }
  const sampleRate = Number(getExtension('@') ?? 1);
  if (!(sampleRate > 0 && sampleRate <= 1)) {
    throw new RangeError(`The sample rate of ${name} must be above 0 and at most 1, not ${sampleRate}`);
  }
  const isDelta = type === 'gauge' && /^[+-]/.test(text);
  return [`${type}.${name}`, { value, sampleRate, isDelta, tags: getExtension('#')?.split(',') ?? [] }];
}

/** Parses every line first, so that a malformed datagram publishes nothing. */
export const decodeStatsd: DatagramDecoder = (bytes, publish) => {
  const lines = bytes.toString().split(/\r?\n/);
  for (const [topic, metric] of lines.filter(Boolean).map(parseLine)) publish(topic, metric);
};

if (import.meta.main) {
  const router = createRouter();
  router.subscribe('statsd.*', ({ topic, value }) => console.log(topic, JSON.stringify(value)));
  const port = Number(process.argv[2] ?? 8125);
  const listener = await listenUdp(router, { port, prefix: 'statsd', decode: decodeStatsd });
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => router.close());
  console.log(`Listening on udp://${listener.ip}:${listener.port}`);
}

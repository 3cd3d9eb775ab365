import { createHash } from 'node:crypto';
import { lwes } from 'hotrail';
import type { Comparison } from '../harness/comparison.ts';
import { measureNanos } from '../harness/timing.ts';
import { decodePlain } from '../peers/plain-decoder.ts';
import { encodePlain } from '../peers/plain-encoder.ts';
import { createSampleDatagrams, EVENT_COUNT } from '../workloads/events.ts';

const TYPES: Record<string, string> = {
  enc: 'int16',
  id: 'int32',
  url: 'string',
  country: 'string',
  session: 'string',
  agent: 'string',
  query: 'string',
  user: 'int64',
  time: 'int64',
  client: 'ip_addr',
  status: 'uint16',
  campaign: 'uint32',
  price: 'double',
  mobile: 'boolean',
};
const REQUIRED = ['id', 'url', 'time'];
/** Sizes in bytes. Some of the sample URLs are longer. */
const LIMITS: Record<string, number> = { url: 48, country: 2 };
const NAMES = ['Ad::Request', 'Ad::Impression', 'Ad::Click', 'Search::Query'];

function createSchema(limits: Record<string, number>) {
  const lines = Object.entries(TYPES).map(
    ([key, type]) =>
      `${REQUIRED.includes(key) ? 'required' : ''} ${type} ${key}${limits[key] ? `(${limits[key]})` : ''};`,
  );
  return lwes.parseSchema(NAMES.map((name) => `${name} { ${lines.join('\n')} }`).join('\n'));
}

/** Checks decoded values, so unlike a schema it cannot distinguish integer widths. */
function countPlainViolations(datagram: Buffer): number {
  const { name, attrs } = decodePlain(datagram);
  let count = NAMES.includes(name) ? 0 : 1;
  for (const key of REQUIRED) if (attrs[key] === undefined) count++;
  for (const key in attrs) {
    if (TYPES[key] === undefined || (key in LIMITS && Buffer.byteLength(attrs[key] as string) > LIMITS[key])) count++;
  }
  return count;
}

const NEEDS_TYPE = new Set(['int16', 'uint16', 'uint32', 'ip_addr']);

function encodePlainTyped(name: string, values: Record<string, unknown>): Buffer {
  const attrs: Record<string, unknown> = {};
  for (const key in values)
    attrs[key] = NEEDS_TYPE.has(TYPES[key]) ? { type: TYPES[key], value: values[key] } : values[key];
  return encodePlain({ name, attrs } as Parameters<typeof encodePlain>[0]);
}

const metrics = [{ name: 'time', unit: 'ns' }];

export const comparisons: Comparison[] = [
  {
    title: 'schema.validate, 14 attributes',
    extended: true,
    peers: ['plain decoder'],
    metrics,
    measure({ contender, quick }) {
      const schema = createSchema(LIMITS);
      const countViolations =
        contender === 'hotrail' ? (bytes: Buffer) => schema.validate(bytes).length : countPlainViolations;
      const datagrams = createSampleDatagrams('typical');
      const pass = () => datagrams.map(countViolations);
      return { metrics: { time: measureNanos(pass, EVENT_COUNT, quick) }, result: pass().join('') };
    },
  },
  {
    title: 'schema.encode, 14 attributes',
    extended: true,
    peers: ['plain encoder'],
    metrics,
    measure({ contender, quick }) {
      const schema = createSchema({ country: 2 });
      const encode = contender === 'hotrail' ? schema.encode.bind(schema) : encodePlainTyped;
      const events = createSampleDatagrams('typical').map(lwes.decode);
      const pass = () => events.map(({ name, attrs }) => encode(name, attrs));
      const result = createHash('sha1').update(Buffer.concat(pass())).digest('hex');
      return { metrics: { time: measureNanos(pass, EVENT_COUNT, quick) }, result };
    },
  },
];

import { type AttributeInput, lwes } from 'hotrail';
import { createSeededRandom } from '../harness/random.ts';

type Random = (limit: number) => number;

/** An event as `lwes.encode` takes it. Each has an int32 `id`, its index in the list, and strings `url` and `country`. */
export interface SampleEvent {
  name: string;
  attrs: Record<string, AttributeInput>;
}

/** Events in each workload. A longer load repeats them. */
export const EVENT_COUNT = 2048;

export const COUNTRIES = 'US GB DE FR JP BR IN CA AU MX ES IT NL SE PL TR KR ZA AR NG'.split(' ');
const NAMES = ['Ad::Request', 'Ad::Impression', 'Ad::Click', 'Search::Query'];
const WORDS = 'garden winter travel camera recipe market guitar tennis coffee laptop museum island'.split(' ');
const FOREIGN_WORDS = 'café größe año żółć привет γειά 東京 検索 서울 مرحبا शहर 🚀'.split(' ');
const AGENTS = [
  'Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0',
  'Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/126.0',
  'Mozilla/5.0 (iPhone; CPU OS 17_5) AppleWebKit/605.1 Safari/604.1',
];

const pick = <T>(random: Random, list: T[]): T => list[random(list.length)];
const createPhrase = (random: Random, words: string[], length: number, separator = ' '): string =>
  Array.from({ length }, () => pick(random, words)).join(separator);
const createHex = (random: Random): string => (2 ** 28 + random(2 ** 31)).toString(16);

function createSmallEvent(random: Random, id: number, words = WORDS): SampleEvent {
  const url = `https://www.example.com/${createPhrase(random, words, 2, '/')}?item=${random(100_000)}`;
  return { name: pick(random, NAMES), attrs: { id, url, country: pick(random, COUNTRIES) } };
}

function createTypicalEvent(random: Random, id: number, words = WORDS): SampleEvent {
  const { name, attrs } = createSmallEvent(random, id, words);
  return {
    name,
    attrs: {
      enc: { type: 'int16', value: 1 },
      ...attrs,
      session: createHex(random) + createHex(random) + createHex(random) + createHex(random),
      agent: pick(random, AGENTS),
      query: createPhrase(random, words, 4),
      user: BigInt(random(2 ** 20)) * 2n ** 32n + BigInt(random(2 ** 32)),
      time: 1_700_000_000_000n + BigInt(id * 7),
      client: { type: 'ip_addr', value: `10.${random(256)}.${random(256)}.${random(256)}` },
      status: { type: 'uint16', value: pick(random, [200, 200, 200, 204, 302, 404]) },
      campaign: { type: 'uint32', value: random(5_000_000) },
      price: (1 + random(99_999)) / 1000 + 1 / 16,
      mobile: random(2) === 1,
    },
  };
}

function createLargeEvent(random: Random, id: number): SampleEvent {
  const event = createTypicalEvent(random, id);
  for (let extra = 0; extra < 46; extra++) {
    event.attrs[`field_${extra}`] = extra % 2 ? random(2 ** 31) : createPhrase(random, WORDS, 20);
  }
  return event;
}

/** Defeats caches of the previous event's name or layout. Only `enc` stays first, as the format requires. */
function createShuffledEvent(random: Random, id: number): SampleEvent {
  const [enc, ...rest] = Object.entries(createTypicalEvent(random, id).attrs);
  const entries = [enc];
  while (rest.length > 0) entries.push(...rest.splice(random(rest.length), 1));
  return { name: `${NAMES[id % NAMES.length]}${id % 500}`, attrs: Object.fromEntries(entries) };
}

const WORKLOADS = {
  typical: { title: '14 attributes', make: createTypicalEvent },
  small: { title: '3 attributes', make: createSmallEvent },
  large: { title: '60 attributes, 4 KiB', make: createLargeEvent },
  unicode: {
    title: 'non-ASCII text',
    make: (random: Random, id: number) => createTypicalEvent(random, id, FOREIGN_WORDS),
  },
  shuffled: { title: '500 names, shuffled attributes', make: createShuffledEvent },
};

export type WorkloadName = keyof typeof WORKLOADS;
export const WORKLOAD_NAMES = Object.keys(WORKLOADS) as WorkloadName[];
export const getWorkloadTitle = (workload: WorkloadName): string => WORKLOADS[workload].title;

export function createSampleEvents(workload: WorkloadName): SampleEvent[] {
  const random = createSeededRandom(9191);
  return Array.from({ length: EVENT_COUNT }, (_, id) => WORKLOADS[workload].make(random, id));
}

export const createSampleDatagrams = (workload: WorkloadName): Buffer[] =>
  createSampleEvents(workload).map(({ name, attrs }) => lwes.encode(name, attrs));

/** The same events as flat JSON objects. Every integer in them is safe as a number. */
export const createJsonDatagrams = (workload: WorkloadName): Buffer[] =>
  createSampleDatagrams(workload).map((datagram) => {
    const { name, attrs } = lwes.decode(datagram);
    const toNumber = (_key: string, value: unknown) => (typeof value === 'bigint' ? Number(value) : value);
    return Buffer.from(JSON.stringify({ name, ...attrs }, toNumber));
  });

import { createSeededRandom } from '../harness/random.ts';

type Random = (limit: number) => number;

/** `user` is the key, and `kind` has a few distinct values. */
export type SampleRecord = { id: number; user: string; kind: string; url: string };

const KINDS = ['cpu', 'disk', 'order.paid', 'order.sent'];
const ENGLISH_WORDS = 'the invoice was sent to a "billing" address after its second reminder\n'.split(' ');
const FOREIGN_WORDS = 'ошибка соединения с базой 接続が タイムアウトしました 请求 失败 Größe überschritten ⚠️'.split(
  ' ',
);

const createText = (random: Random, words: string[], length: number): string =>
  Array.from({ length }, () => words[random(words.length)]).join(' ');

const createOrderLine = (random: Random) => ({
  sku: `SKU-${random(1e6)}`,
  title: createText(random, ENGLISH_WORDS, 5),
  quantity: 1 + random(9),
  price: { amount: random(1e5) / 100, currency: 'EUR' },
  tags: ['gift', 'fragile', 'sale'].slice(random(4)),
});

const WORKLOADS = {
  metric: { title: '80-byte metrics', sizeBytes: 80, create: (random: Random) => ({ value: random(1e4) / 100 }) },
  log: {
    title: 'non-ASCII logs',
    sizeBytes: 500,
    create: (random: Random) => ({ level: 'warn', pid: random(32_768), text: createText(random, FOREIGN_WORDS, 28) }),
  },
  order: {
    title: 'nested 3 KB orders',
    sizeBytes: 3000,
    create: (random: Random) => ({
      address: { street: createText(random, ENGLISH_WORDS, 3), zip: String(random(1e5)), isVerified: true },
      lines: Array.from({ length: 11 + random(20) }, () => createOrderLine(random)),
    }),
  },
  document: {
    title: '100 KB documents',
    sizeBytes: 100_000,
    create: (random: Random) => ({
      sections: Array.from({ length: 40 }, (_, page) => ({ page, text: createText(random, ENGLISH_WORDS, 400) })),
    }),
  },
};

export type RecordWorkload = keyof typeof WORKLOADS;
export const getRecordTitle = (workload: RecordWorkload): string => WORKLOADS[workload].title;

/** Returns how many records take about as long to process as `metricCount` metrics. */
export const scaleCount = (workload: RecordWorkload, metricCount: number): number =>
  Math.ceil((metricCount * 400) / (320 + WORKLOADS[workload].sizeBytes));

/** Returns distinct records, whose keys are drawn from `keyCount`. A longer load repeats them. */
export function createRecords(workload: RecordWorkload, keyCount = 100_000): SampleRecord[] {
  const random = createSeededRandom(2027);
  return Array.from({ length: scaleCount(workload, 20_000) }, (_, id) => ({
    id,
    user: `user-${random(keyCount)}`,
    kind: KINDS[random(KINDS.length)],
    url: `/hosts/${random(500)}`,
    ...WORKLOADS[workload].create(random),
  }));
}

import { createSeededRandom } from '../harness/random.ts';

/** The kinds of value sent over a broker, with their names in benchmark titles. */
export const VALUE_TITLES = {
  object: '100-byte objects',
  text: '100-byte text',
  mebibyte: '1 MiB',
  order: 'nested orders',
  samples: '500 numbers',
  article: '8 KB of non-ASCII text',
  japanese: '8 KB of Japanese text',
  log: 'logs with long, optional keys',
  upload: 'Buffers and Dates',
};

export type ValueKind = keyof typeof VALUE_TITLES;

/** How many nodes reply to each `gather`. */
export const GATHERED_NODES = 4;

type Random = (limit: number) => number;

const WORDS = 'bolt washer größe żółć привет 東京 zinc hinge bracket café rivet 🚀 spring clamp'.split(' ');
const createWords = (random: Random, length: number) =>
  Array.from({ length }, () => WORDS[random(WORDS.length)]).join(' ');

const order = (random: Random) => ({
  id: `ord_${random(2 ** 31).toString(36)}`,
  placedAt: 1_700_000_000_000 + random(1e9),
  customer: {
    name: createWords(random, 2),
    email: `user${random(1e6)}@example.com`,
    address: { street: `${random(200)} Harbour Road`, city: 'Rotterdam', geo: [51 + random(1e5) / 1e5, 4.47917] },
  },
  lines: Array.from({ length: 1 + random(8) }, () => ({
    sku: `sku-${random(1e5)}`,
    title: createWords(random, 3),
    quantity: 1 + random(20),
    price: random(1e5) / 100,
    tags: ['metal', 'bulk', 'fragile'].slice(random(4)),
  })),
  coupon: random(4) === 0 ? 'WINTER' : null,
});

const JAPANESE_WORDS = '東京都 在庫の 注文を 確認しました。 倉庫から 2024年 出荷、'.split(' ');

const log = (random: Random) => ({
  timestamp: new Date(1_700_000_000_000 + random(1e9)).toISOString(),
  severity: 'INFO',
  attributes: {
    'http.request.method': 'GET',
    'http.response.status_code': 200,
    'kubernetes.namespace.name': 'production',
    'url.path': `/orders/${random(1e6)}`,
    ...(random(2) === 0 && { 'user.id': random(1e6) }),
    ...(random(4) === 0 && { 'error.type': 'timeout' }),
  },
});

const BODIES = {
  order,
  log,
  japanese: (random: Random) =>
    Array.from({ length: 720 }, () => JAPANESE_WORDS[random(JAPANESE_WORDS.length)]).join(''),
  samples: (random: Random) =>
    Array.from({ length: 500 }, (_, index) => (index % 2 ? random(1e6) / 1e3 : random(70_000))),
  article: (random: Random) => Buffer.from(createWords(random, 1150)).toString(),
  upload: (random: Random) => ({
    takenAt: new Date(1_700_000_000_000 + random(1e9)),
    digest: Buffer.alloc(32, random(256)),
    thumbnail: Buffer.alloc(1000 + random(3000), random(256)),
  }),
};

/** Each value has a number, which the receiver sums as a checksum. */
export function createValueFactory(kind: ValueKind): (n: number) => unknown {
  if (kind === 'object')
    return (n) => ({ n, sku: 'bolt-m8-zinc', site: 'warehouse-rotterdam', price: 0.25, inStock: true, unit: 'box' });
  if (kind === 'text' || kind === 'mebibyte') {
    const padding = 'x'.repeat(kind === 'text' ? 99 : (1 << 20) - 1);
    const texts = Array.from({ length: 10 }, (_, digit) => Buffer.from(digit + padding).toString());
    return (n) => texts[n % 10];
  }
  const random = createSeededRandom(7);
  const bodies = Array.from({ length: 251 }, () => BODIES[kind](random));
  return (n) => ({ n, body: bodies[n % bodies.length] });
}

export const getValueNumber = (value: unknown): number =>
  typeof value === 'string' ? value.charCodeAt(0) + value.length : (value as { n: number }).n;

/** An application's 5,000 topics under 40 first segments, skewed toward the low-numbered ones. */
export function createSkewedTopics(): string[] {
  const random = createSeededRandom(11);
  return Array.from({ length: 1 << 15 }, () => {
    const device = random(1 + random(5000));
    return `site${device % 40}.device${device}.state`;
  });
}

// Events of several types in random order. The types share three keys, and each has nine of its own.
import { createSeededRandom } from '../harness/random.ts';
import { EVENT_COUNT, type SampleEvent } from './events.ts';

const TYPES = 'cart order refund login search review coupon parcel invoice ticket stock visit'.split(' ');
const FIELDS = 'code total owner state weight source rate origin count'.split(' ');

export function createMixedEvents(): SampleEvent[] {
  const random = createSeededRandom(2712);
  const valueFactories = [
    () =>
      random(2 ** 31)
        .toString(36)
        .repeat(1 + random(5)),
    () => random(1_000_000),
    () => random(100_000) / 128 + 1 / 256,
    () => BigInt(random(2 ** 31)) << 20n,
  ];
  return Array.from({ length: EVENT_COUNT }, (_, id) => {
    const typeIndex = random(TYPES.length);
    const type = TYPES[typeIndex];
    const ownAttributes = FIELDS.map((field, index) => [
      `${type}_${field}`,
      valueFactories[(typeIndex + index) % valueFactories.length](),
    ]);
    const attrs = { id, url: `/${type}/${random(10_000_000)}`, ...Object.fromEntries(ownAttributes), status: 200 };
    return { name: `Shop::${type}`, attrs };
  });
}

import { expect, test } from 'vitest';
import { BoundedCache } from '#internal/common/bounded-cache.js';

test('a value that is read regularly outlives newer ones, and the total size stays bounded', () => {
  const cache = new BoundedCache<number>(100);
  for (let index = 0; index < 20; index++) cache.set(`key${index}`, index, 10);
  cache.set('frequent', -1, 10);
  for (let index = 20; index < 200; index++) {
    cache.set(`key${index}`, index, 10);
    expect(cache.get('frequent')).toBe(-1);
  }
  const cachedValues = Array.from({ length: 200 }, (_, index) => cache.get(`key${index}`) ?? []).flat();
  expect(cachedValues).toHaveLength(9);
  expect(cachedValues.at(-1)).toBe(199);
});

test('a value that exceeds maxSize is not kept', () => {
  const cache = new BoundedCache<number>(100);
  cache.set('large', 1, 101);
  expect(cache.get('large')).toBeUndefined();
});

import { expect, test } from 'vitest';
import { CompactingMap } from '#internal/common/compacting-map.js';

test('keeps its entries in order across compactions', () => {
  const [map, model] = [new CompactingMap(), new Map()];
  for (let key = 0; key < 20_000; key++) {
    for (const each of [map, model]) {
      each.set(key, -key);
      if (key % 1000 !== 0) each.delete(key - 7);
    }
  }
  expect([map.entries(), map.size, map.get(993)]).toEqual([[...model], model.size, -993]);
});

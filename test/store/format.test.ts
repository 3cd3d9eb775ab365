import { cpSync } from 'node:fs';
import { expect, test } from 'vitest';
import { FORMAT_VERSION } from '#internal/store/records.js';
import { createTestRouter, getValues, range } from '../core/support.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { INSTANCE, META, TERMINAL, VALUES, writeContents } from './fixtures/contents.js';

function expectContents(router) {
  expect(router.topics()).toEqual([
    { topic: 'empty', meta: { persistent: true, retain: 0 } },
    { topic: 'values', meta: META },
    { topic: 'plant.event', meta: { persistent: true, retain: 3 } },
    { topic: '[plant>oven]', meta: { persistent: true, retain: 3 } },
  ]);
  const values = router.history('values').reverse();
  expect(getValues(values)).toStrictEqual(VALUES);
  expect(values.map(({ timestamp }) => timestamp)).toEqual(range(VALUES.length));
  expect(router.read('plant.event').value.get('door')).toBe('left');
  const details = {
    topic: '[plant>oven]',
    headers: { batch: '7' },
    type: 'Reading',
    sender: { ...INSTANCE, terminal: TERMINAL },
  };
  expect(router.history('plant.oven')).toMatchObject([5, 4, 3].map((value) => ({ value, ...details })));
}

test('meta, values and history survive a restart with their types', async () => {
  const store = createTemporaryDirectory();
  await writeContents(store);
  expectContents(createTestRouter({ store }));
});

test.for(range(FORMAT_VERSION).map((index) => index + 1))(
  'a store written in format %i opens and goes on',
  async (format) => {
    const store = createTemporaryDirectory();
    cpSync(new URL(`fixtures/format-${format}`, import.meta.url), store, { recursive: true });
    const router = createTestRouter({ store });
    expectContents(router);
    router.publish('plant.oven', 6);
    await router.close();
    expect(getValues(createTestRouter({ store }).history('plant.oven'))).toEqual([6, 5, 4]);
  },
);

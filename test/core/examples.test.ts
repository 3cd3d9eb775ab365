import { expect, test } from 'vitest';
import { createTemporaryDirectory } from '../support/directory.js';
import { run } from './support.js';

async function runExample(name, ...args) {
  const { stdout, stderr } = await run(process.execPath, [`examples/${name}.ts`, ...args]);
  expect(stderr).toBe('');
  return stdout.trimEnd().split('\n');
}

test('sensors', async () => {
  expect(await runExample('sensors')).toEqual([
    'alarm.oven: 180 is too hot',
    'hall, newest first: 21, 20',
    'sensor.hall.temp was 21 °C',
    'sensor.oven.temp was 180 °C',
    'sensor.hall.temp is now 22 °C',
  ]);
});

test('slow-consumers', async () => {
  expect(await runExample('slow-consumers')).toEqual(['archived 10000, dropped 0, showing 10000']);
});

test('terminals', async () => {
  expect(await runExample('terminals')).toEqual([
    'order 7 from shop/checkout',
    'audit subscriber [acme>>orders]',
    'checkout publisher [Acme>EU>Orders]',
  ]);
});

test('persistence', async () => {
  const store = createTemporaryDirectory();
  for (const count of [1, 2]) expect(await runExample('persistence', store)).toEqual([`run ${count} is on disk`]);
});

import { expect, test } from 'vitest';
import { startScript } from '../cli/command.js';
import { describeBroker } from './support.js';

async function expectStockService(args: string[]) {
  const stdout = `Nuts in the first depot that has any: 40
Bolts in all depots: 12
The order was accepted
Received orders.bolt.placed
UNKNOWN_SKU: We do not sell glue
`;
  expect(await startScript('examples/stock-service.ts', args).exited).toEqual({ status: 0, stdout, stderr: '' });
}

test('the stock service runs in memory and exits', () => expectStockService([]));

for (const name of ['redis', 'nats']) {
  describeBroker(name, name, (broker) =>
    test('the stock service runs and exits', () => expectStockService([broker().url])),
  );
}

test('the custom transport passes the conformance suite under node:test', async () => {
  const { status, stdout } = await startScript('examples/custom-transport.ts', []).exited;
  expect([status, stdout]).toEqual([0, expect.stringMatching(/pass 12\b/)]);
});

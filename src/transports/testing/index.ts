import { OPTIONAL_CASES, REQUIRED_CASES } from './cases.js';
import { TestHarness, type TransportFactory } from './harness.js';

export type { TransportFactory };

/**
 * Registers the conformance tests for a transport. `test` is the function of vitest, node:test or a similar runner.
 * Each call of `createTransport` must open a new connection to the same broker.
 */
export function testTransport(
  test: (name: string, run: () => Promise<void>) => unknown,
  createTransport: TransportFactory,
): void {
  for (const [name, run] of Object.entries({ ...REQUIRED_CASES, ...OPTIONAL_CASES })) {
    test(name, async () => {
      const harness = new TestHarness(createTransport);
      try {
        await run(harness);
      } finally {
        await harness.close();
      }
    });
  }
}

import { testAppending } from './appending.js';
import { testFailures } from './failures.js';
import { testGroups } from './groups.js';
import type { StreamBackend } from './harness.js';

/** Defines the tests of the public API that streams pass on every backend. */
export function testStreamBehavior(backend: StreamBackend) {
  for (const defineTests of [testAppending, testGroups, testFailures]) defineTests(backend);
}

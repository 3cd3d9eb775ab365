// The child process of `inspectStore`. It prepares the store in the given directory and prints the result as JSON.

import type { StoreError } from '../core/retention/store-error.js';
import { loadLmdb } from '../packaging/libraries.js';
import { prepareStore } from './prepare.js';

// Exits with no result if only the application's own loader can resolve lmdb.
loadLmdb();
let failure: Partial<StoreError> = {};
try {
  prepareStore(process.argv[2]);
} catch (error) {
  failure = error as StoreError;
}
process.stdout.write(`\n${JSON.stringify({ problem: failure.problem ?? null, message: failure.message })}`);

// A program that prepares the database file in its argument, and prints the result. See inspect.ts.
import { loadLmdb } from '../../packaging/libraries.js';
import { prepareFile } from './prepare.js';

// Exits without a result where only the application's loader can resolve lmdb.
loadLmdb();
let failure: { message: string; code: unknown } | null = null;
try {
  prepareFile(process.argv[2]);
} catch (error) {
  const { message, code } = error as NodeJS.ErrnoException;
  failure = { message, code };
}
process.stdout.write(`\n${JSON.stringify({ failure })}`);

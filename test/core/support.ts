import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export { setImmediate as nextIteration } from 'node:timers/promises';
export { catchError } from '../support/errors.js';
export { range } from '../support/range.js';
export { createTestRouter, getValues } from '../support/router.js';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

export function collectMessages(router, pattern, options?) {
  const messages = [];
  router.subscribe(pattern, (message) => messages.push(message), options);
  return messages;
}

/** Creates an async handler whose calls are pending until `release` resolves the oldest. */
export function createBlockingHandler() {
  const received = [];
  const resolvers = [];
  const handler = ({ value }) => {
    received.push(value);
    return new Promise((resolve) => resolvers.push(resolve));
  };
  const release = async () => {
    resolvers.shift()?.();
    await new Promise(setImmediate);
  };
  const releaseAll = async () => {
    while (resolvers.length > 0) await release();
  };
  return { received, handler, release, releaseAll };
}

/** Returns the Node arguments that run `source` with `createRouter` imported. */
export const getProgramArguments = (source) => [
  '--expose-gc',
  '--input-type=module',
  '--eval',
  `import { createRouter } from 'hotrail';\n${source}`,
];

export const run = (command, args) => promisify(execFile)(command, args, { cwd: ROOT, timeout: 100_000 });
export const runProgram = (source) => run(process.execPath, getProgramArguments(source));

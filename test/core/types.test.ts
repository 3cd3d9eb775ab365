import { expect, test } from 'vitest';
import { run } from './support.js';

test('topic and call maps type publishes, subscriptions and requests', async () => {
  const flags = '--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --target esnext --types node';
  const { stdout, code } = await run('node_modules/.bin/tsc', [
    ...flags.split(' '),
    'test/core/typed-topics.ts',
    'test/core/typed-calls.ts',
  ]).catch((failure) => failure);
  expect({ stdout, code }).toEqual({ stdout: '', code: undefined });
});

import { spawn } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { getProgramArguments, ROOT } from '../core/support.js';

test('the writes of one tick share a deadline for a slow reader, and lose no output', async () => {
  const source = `
    import { writeOutputBlocking } from '#internal/cli/output.js';
    for (let n = 0; n < 1000; n++) writeOutputBlocking(Buffer.alloc(32 << 10));
    console.error(process.stdout.writableLength > 0);`;
  const child = spawn(process.execPath, getProgramArguments(source), { cwd: ROOT });
  let hasBufferedOutput = '';
  let byteCount = 0;
  child.stderr.on('data', (text) => (hasBufferedOutput += text));
  for await (const chunk of child.stdout) {
    byteCount += chunk.length;
    if (hasBufferedOutput === '') await sleep(10);
  }
  expect([hasBufferedOutput, byteCount]).toEqual(['true\n', 1000 * (32 << 10)]);
});

import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createTestRouter, runProgram } from './core/support.js';
import { createTemporaryDirectory } from './support/directory.js';
import { MIB } from './support/memory.js';

/** Runs `source`, which fills a buffer and must not wait for it to drain. Returns the bytes that it keeps alive. */
async function measureGrowth(setup, source) {
  const { stdout } = await runProgram(`
    import { lwes } from 'hotrail';
    const measureMemory = () => (gc(), gc(), process.memoryUsage().heapUsed + process.memoryUsage().arrayBuffers);
    // Consumes the rest of the shared Buffer pool, as an application's other allocations do.
    const exhaustPool = () => [1, 2, 3].map(() => Buffer.allocUnsafe(Buffer.poolSize / 2 - 1));
    ${setup};
    const before = measureMemory();
    ${source};
    console.log(measureMemory() - before);
    process.exit();`);
  return Number(stdout);
}

test.each([
  ['numbers', `router.publish('a', index)`],
  ['values that fit the Buffer pool', `exhaustPool() && router.publish('a', Buffer.alloc(9000))`],
  [
    'declarations',
    `router.publishMeta('t.' + index, { persistent: true, comment: 'x'.repeat(5000) }) && index < 20_000`,
  ],
])('unflushed %s take at most twice 32 MiB when publish returns false', async (_, publish) => {
  const options = { store: createTemporaryDirectory(), topics: { a: { persistent: true, retain: 1_000_000 } } };
  const growth = await measureGrowth(
    `const router = createRouter(${JSON.stringify(options)}); await router.flush()`,
    `for (let index = 0; index < 2_000_000 && ${publish}; index++)`,
  );
  expect(growth).toBeGreaterThan(MIB);
  expect(growth).toBeLessThan(64 * MIB);
});

test('a value that replaces an unwritten one counts only its own bytes', () => {
  const router = createTestRouter({ store: createTemporaryDirectory(), topics: { a: { persistent: true } } });
  let count = 0;
  while (count < 200_000 && router.publish('a', count)) count++;
  expect(count).toBe(200_000);
});

test.each([
  ['one file for each record', { rotateBytes: 1 }, 'journal.write(Buffer.alloc(10))'],
  ['blocks that fit the Buffer pool', { rotateBytes: 1 }, 'exhaustPool() && journal.write(Buffer.alloc(9000))'],
  ['whole blocks', {}, 'journal.write(Buffer.alloc(300))'],
])('a journal of %s keeps at most twice 4 MiB when write returns false', async (_, options, write) => {
  const path = join(createTemporaryDirectory(), 'events.gz');
  const growth = await measureGrowth(
    `const journal = await lwes.createJournal(${JSON.stringify(path)}, ${JSON.stringify(options)})`,
    `while (${write})`,
  );
  expect(growth).toBeGreaterThan(MIB);
  expect(growth).toBeLessThan(8 * MIB);
});

test('a full emitter keeps at most twice maxQueueBytes', async () => {
  const growth = await measureGrowth(
    `const { port } = await lwes.listen(createRouter(), { port: 0 });
     const emitter = await lwes.createEmitter({ port, maxQueueBytes: ${4 * MIB} })`,
    `try { for (const byte = Buffer.of(0); ; ) emitter.send(byte) } catch (error) { if (error.code !== 'ERR_LIMIT') throw error }`,
  );
  expect(growth).toBeGreaterThan(MIB);
  expect(growth).toBeLessThan(8 * MIB);
});

test('the decoder keeps a bounded table of distinct keys', async () => {
  const growth = await measureGrowth(
    `lwes.decode(lwes.encode('E'))`,
    `for (let index = 0; index < 80_000; index++) lwes.decode(lwes.encode('E', { [String(index).padEnd(253) + 'ā']: 1 }))`,
  );
  expect(growth).toBeLessThan(24 * MIB);
});

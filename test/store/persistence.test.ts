import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { expect, test, vi } from 'vitest';
import { createTestRouter, getProgramArguments, getValues, ROOT, range, runProgram } from '../core/support.js';
import { createTemporaryDirectory } from '../support/directory.js';

test('the topics option applies to stored topics at each start, and deletes data only explicitly', async () => {
  const store = createTemporaryDirectory();
  const reopen = async (topics) => {
    const router = createTestRouter({ store, topics });
    await router.close();
    return [router.readMeta('s.1'), getValues(router.history('s.1'))];
  };
  const first = createTestRouter({ store, topics: { 's.*': { persistent: true, retain: 4, unit: 'C' } } });
  for (const value of range(6)) first.publish('s.1', value);
  await first.close();
  expect(await reopen({})).toEqual([{ persistent: true, retain: 4, unit: 'C' }, [5, 4, 3, 2]]);
  expect(await reopen({ 's.?': { retain: 2 } })).toEqual([{ persistent: true, retain: 2 }, [5, 4]]);
  await reopen({ 's.1': { persistent: false } });
  expect(await reopen({})).toEqual([undefined, []]);
});

test('values are committed without a flush, also in a program that never calls close', async () => {
  const store = createTemporaryDirectory();
  await runProgram(
    `createRouter({ store: ${JSON.stringify(store)}, topics: { a: { persistent: true } } }).publish('a', 1)`,
  );
  const router = createTestRouter({ store });
  expect(router.read('a').value).toBe(1);
  router.publish('a', 2);
  expect(router.stats().store.unflushed).toBe(1);
  await vi.waitFor(() => expect(router.stats().store).toMatchObject({ unflushed: 0, commits: 1 }), 20_000);
});

test('publish returns false above the high-water mark of uncommitted bytes', async () => {
  const router = createTestRouter({ store: createTemporaryDirectory(), topics: { a: { persistent: true } } });
  const large = Buffer.alloc(1 << 20);
  expect(range(40).findIndex(() => !router.publish('a', large))).toBe(31);
  await router.flush();
  expect(router.publish('a', large)).toBe(true);
});

test('flushed values survive SIGKILL, intact and in order', { timeout: 120_000 }, async () => {
  const store = createTemporaryDirectory();
  const writer = `
    import { writeSync } from 'node:fs';
    const router = createRouter({ store: ${JSON.stringify(store)}, topics: { '?': { persistent: true, retain: 500 } } });
    for (let count = router.read('left')?.value ?? 0, flushes = 0; flushes < 100_000; flushes++) {
      for (let left = 37; left > 0; left--) {
        router.publish('left', ++count);
        router.publish('right', { count });
      }
      await router.flush();
      writeSync(1, count + '\\n');
    }`;
  for (const flushes of [1, 9, 60]) {
    const child = spawn(process.execPath, getProgramArguments(writer), {
      cwd: ROOT,
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    const ended = once(child, 'close');
    const confirmed = [];
    for await (const line of createInterface(child.stdout))
      if (confirmed.push(Number(line)) === flushes) child.kill('SIGKILL');
    expect(await ended).toEqual([null, 'SIGKILL']);
    const router = createTestRouter({ store });
    const left = getValues(router.history('left'));
    expect(left[0]).toBeGreaterThanOrEqual(confirmed.at(-1));
    expect(left).toEqual(range(Math.min(500, left[0])).map((back) => left[0] - back));
    expect(getValues(router.history('right'))).toEqual(left.map((count) => ({ count })));
    await router.close();
  }
});

test('a stored address above a lowered limit is rejected and stays on disk', async () => {
  const store = createTemporaryDirectory();
  const router = createTestRouter({ store });
  router.publishMeta('a.b.c', { persistent: true });
  router.publish('a.b.c', 1);
  await router.close();
  expect(() => createTestRouter({ store, maxAddressSegments: 2 })).toThrow(
    expect.objectContaining({ code: 'ERR_LIMIT', limit: 'maxAddressSegments' }),
  );
  expect(createTestRouter({ store }).read('a.b.c').value).toBe(1);
});

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { DatabaseSync } from 'node:sqlite';
import { expect, onTestFinished, test } from 'vitest';
import { createTemporaryDirectory } from '../support/directory.js';
import { range, waitUntil } from './support.js';

const formatViews = (start, count) =>
  range(count)
    .map(
      (offset) => `${JSON.stringify({ user: `user-${offset % 50}`, url: `https://example.com/${start + offset}` })}\n`,
    )
    .join('');

function startPipeline(directory) {
  const child = spawn(process.execPath, ['examples/durable-pipeline.ts', directory], {
    stdio: ['pipe', 'pipe', 'ignore'],
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  // The pipe breaks when the test kills the process.
  child.stdin.on('error', () => {});
  const pipeline = { child, exited: once(child, 'close'), confirmedCount: 0 };
  createInterface({ input: child.stdout }).on('line', (line) => {
    pipeline.confirmedCount = Number(line.split(' ')[1]);
  });
  return pipeline;
}

function readIndexes(directory) {
  using database = new DatabaseSync(join(directory, 'visits.db'), { timeout: 5000 });
  return database
    .prepare('SELECT path FROM visits')
    .all()
    .map(({ path }: any) => Number(path.slice(1)));
}

test('after SIGKILL and a restart, the example has stored every confirmed event exactly once', async () => {
  const directory = createTemporaryDirectory();
  const first = startPipeline(directory);
  first.child.stdin.write(formatViews(0, 2000));
  await waitUntil(() => expect(first.confirmedCount).toBe(2000));
  await waitUntil(() => expect(readIndexes(directory).length).toBeGreaterThan(0));
  first.child.stdout.once('data', () => first.child.kill('SIGKILL'));
  first.child.stdin.write(formatViews(2000, 10_000));
  expect(await first.exited).toEqual([null, 'SIGKILL']);
  expect(readIndexes(directory).length).toBeLessThan(first.confirmedCount);

  const second = startPipeline(directory);
  second.child.stdin.end(`{"user":"ann","url":"malformed"}\n${formatViews(20_000, 100)}`);
  expect(await second.exited).toEqual([0, null]);
  const indexes = readIndexes(directory).sort((left, right) => left - right);
  expect(new Set(indexes).size).toBe(indexes.length);
  expect(indexes.slice(0, first.confirmedCount)).toEqual(range(first.confirmedCount));
  expect(indexes.filter((index) => index >= 20_000)).toHaveLength(100);
}, 60_000);

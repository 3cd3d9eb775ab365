import { expect, test } from 'vitest';
import { runProgram } from '../core/support.js';
import {
  createSharedFlags,
  ECHO,
  getBlockCount,
  getValues,
  range,
  release,
  subscribeWorker,
  waitUntil,
} from './support.js';

const SIZES = [10, 5000, 70_000, 600_000, 3 << 20, 1 << 20];
/** Retains each value, and verifies it again after later values have reused the arena. */
const RETAINING_WORKER = `
  let kept = Buffer.alloc(1);
  const isEven = (bytes) => bytes.equals(Buffer.alloc(bytes.length, bytes[0]));
  export default ({ value }, { data, publish }) => {
    const bytes = value.bytes ?? value;
    if (bytes[0] === 0) block(data);
    if (bytes[0] === data[2]) process.exit();
    publish('out', [bytes[0], bytes.length, isEven(bytes) && isEven(kept), bytes.buffer instanceof ArrayBuffer]);
    kept = bytes;
  }`;

test.each([
  ['fit in shared memory', 18],
  ['overflow shared memory', 72],
])('values of all sizes that %s arrive as independent copies, also after a crash', async (_, count) => {
  const data = createSharedFlags();
  data[2] = 4;
  const { router, out, failures } = await subscribeWorker(RETAINING_WORKER, { data, maxQueuedBytes: 256 << 20 });
  const reused = Buffer.alloc(3 << 20);
  const sizeOf = (n) => SIZES[n % SIZES.length];
  const publish = (n) => {
    const bytes = reused.subarray(0, sizeOf(n)).fill(n);
    router.publish('in', n % 5 === 3 ? { bytes } : bytes);
  };
  for (const n of range(count)) publish(n);
  await waitUntil(() => getBlockCount(data) === 1);
  release(data);
  await router.flush();
  for (const n of range(12)) publish(count + n);
  await router.flush();
  const handled = range(count + 12).filter((n) => n !== 4);
  expect(getValues(out)).toEqual(handled.map((n) => [n, sizeOf(n), true, true]));
  expect(failures.map(({ message }) => message.value.equals(Buffer.alloc(sizeOf(4), 4)))).toEqual([true]);
});

test('a small value that does not fit in the arena is transferred without the Buffer pool', async () => {
  const source = `export default ({ value }, { publish }) => publish('out', value.buffer.byteLength - value.length)`;
  const { router, out } = await subscribeWorker(source);
  // With its header, each takes 1 MiB of the 40.
  for (const _ of range(40)) router.publish('in', Buffer.alloc((1 << 20) - 1000));
  router.publish('in', Buffer.alloc(500));
  await router.flush();
  expect(getValues(out)[40]).toBeLessThan(100);
});

test('a closed router that is still referenced releases the memory of its pools', async () => {
  const { stdout } = await runProgram(`
    const router = createRouter();
    const worker = 'data:text/javascript,export default () => {}';
    const subs = Array.from({ length: 6 }, () => router.subscribe('in', { worker, threads: 1 }));
    const value = Buffer.alloc(1 << 20, 1);
    for (let n = 0; n < 30; n++) router.publish('in', value);
    await router.close();
    // Memory is freed in the background.
    const isFreed = () => process.memoryUsage.rss() < (6 * 30) << 20;
    for (let tries = 0; tries < 100 && !isFreed(); tries++) await new Promise((wake) => setTimeout(wake, 20, gc()));
    console.log(isFreed(), subs.length, router.stats().delivered);`);
  expect(stdout).toBe('true 6 180\n');
});

test('text that is within maxMessageBytes in UTF-8 reaches a thread and returns, although it is sent as UTF-16', async () => {
  const { router, out, failures } = await subscribeWorker(ECHO, {}, { maxMessageBytes: 1000 });
  const text = `${'a'.repeat(900)}’`;
  for (const value of [text, { text }, text.repeat(2)]) router.publish('in', value);
  await router.flush();
  expect(getValues(out)).toEqual([text, { text }]);
  expect(failures.map(({ error }) => error.limit)).toEqual(['maxMessageBytes']);
});

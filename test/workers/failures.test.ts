import { AbandonedError, WorkerError } from 'hotrail';
import { expect, test } from 'vitest';
import {
  createModuleUrl,
  createSharedFlags,
  createTestRouter,
  ECHO,
  getBlockCount,
  getValues,
  range,
  subscribeWorker,
  waitUntil,
} from './support.js';

test('a throwing handler fails its own message, and the error keeps its name, code and stack', async () => {
  const source = `
    class QuotaError extends RangeError { name = 'QuotaError'; code = 'E_QUOTA'; detail = { used: 3 }; retry() {} }
    function overQuota() { throw new QuotaError('Over quota', { cause: new TypeError('inner') }); }
    export default ({ value }, { publish }) => {
      if (value === 1) overQuota();
      if (value === 3) return sleep(1).then(overQuota);
      if (value === 4) throw 'text';
      publish('out', value);
    }`;
  const { router, sub, out, failures } = await subscribeWorker(source);
  for (const n of range(6)) router.publish('in.a', n);
  await router.flush();
  expect([getValues(out), sub.delivered, sub.failed]).toEqual([[0, 2, 5], 6, 3]);
  expect(failures.map(({ message, pattern }) => `${pattern} ${message.topic} ${message.value}`)).toEqual([
    'in.* in.a 1',
    'in.* in.a 3',
    'in.* in.a 4',
  ]);
  for (const { error } of failures.slice(0, 2)) {
    expect(error).toBeInstanceOf(RangeError);
    expect(error).toMatchObject({ name: 'QuotaError', code: 'E_QUOTA', message: 'Over quota', detail: { used: 3 } });
    expect(error.stack).toContain('at overQuota');
    expect(error.cause).toBeInstanceOf(TypeError);
  }
  expect(failures[2].error).toMatchObject({ code: 'ERR_THROWN', cause: 'text' });
});

test('an unencodable input or output fails only its own message', async () => {
  const source = `
    export default ({ value }, { publish }) =>
      value === 'address' ? publish('[out', 1) : publish('out', value === 'function' ? () => {} : value)`;
  const key = ({ value }) => (value === 'key' ? {} : 0);
  const { router, out, failures } = await subscribeWorker(source, { key }, { maxMessageBytes: 1000 });
  for (const value of [new (class Point {})(), 'x'.repeat(1001), 'key', 'address', 'function', 'x'.repeat(1000)]) {
    router.publish('in', value);
  }
  await router.flush();
  const names = ['SerializationError', 'LimitError', 'ArgumentError', 'AddressError', 'SerializationError'];
  expect(failures.map(({ error }) => error.name)).toEqual(names);
  expect(getValues(out)).toEqual(['x'.repeat(1000)]);
});

test.each([
  ['exits', 'process.exit(3)', 'exited with code 3'],
  ['crashes', `return new Promise(() => setImmediate(() => { throw new Error('stray'); }))`, 'stray'],
  ['runs out of memory', 'for (const hoard = []; ; ) hoard.push(new Array(10_000).fill(0))', 'memory'],
])('a thread that %s is replaced, and no message is lost unreported or run twice', async (_, death, reason) => {
  const runs = createSharedFlags(3000);
  const source = `
    export default ({ value }, { data, publish }) => {
      Atomics.add(data, value, 1);
      if (value === 1500) { ${death} }
      publish('out', value);
    }`;
  const options = { data: runs, resourceLimits: { maxOldGenerationSizeMb: 32 } };
  const { router, sub, out, failures } = await subscribeWorker(source, options);
  for (const n of range(3000)) router.publish('in', n);
  await router.flush();
  const reported = failures.map(({ message }) => message.value);
  // Only a thread out of memory dies with output that it has not sent.
  if (reason === 'memory') expect(reported.at(-1)).toBe(1500);
  else expect(reported).toEqual([1500]);
  expect(getValues(out)).toEqual(range(3000).filter((n) => !reported.includes(n)));
  expect([...new Set(runs)]).toEqual([1]);
  expect(failures[0].error).toBeInstanceOf(WorkerError);
  expect(failures[0].error).toMatchObject({ code: 'ERR_WORKER_DIED', message: expect.stringContaining(reason) });
  expect([sub.delivered, sub.failed, sub.queued, router.stats().workers.restarts]).toEqual([
    3000,
    reported.length,
    0,
    1,
  ]);
});

test('messages queued behind their key when a thread dies continue in order', async () => {
  const source = `
    export default async ({ value }, { publish }) => {
      await new Promise(setImmediate);
      if (value === 300) process.exit();
      publish('out', value);
    }`;
  const { router, out, failures } = await subscribeWorker(source, { key: ({ value }) => value % 3 });
  for (const n of range(900)) router.publish('in', n);
  await router.flush();
  const reported = failures.map(({ message }) => message.value);
  expect(reported.length).toBeLessThanOrEqual(3);
  for (const key of range(3)) {
    const ofKey = (n) => n % 3 === key && !reported.includes(n);
    expect(getValues(out).filter((n) => n % 3 === key)).toEqual(range(900).filter(ofKey));
  }
});

test('the exit of an idle thread is reported, and the restart is retried until it succeeds', async () => {
  const source = `
    export function setup({ data }) {
      const start = Atomics.add(data, 0, 1);
      if (start === 0) setTimeout(() => Promise.reject(new Error('stray')), 1);
      if (start === 1) throw new Error('database is down');
    }
    ${ECHO}`;
  const { router, out, failures } = await subscribeWorker(source, { data: createSharedFlags() });
  await waitUntil(() => expect(failures).not.toEqual([]));
  router.publish('in', 1);
  await router.flush();
  expect(failures.map(({ error }) => [error.code, error.cause.message])).toEqual([
    ['ERR_WORKER_DIED', 'stray'],
    ['ERR_WORKER_START', 'database is down'],
  ]);
  expect(getValues(out)).toEqual([1]);
});

test.each([
  ['is missing', new URL('./missing.js', import.meta.url), { code: 'ERR_MODULE_NOT_FOUND' }],
  ['does not parse', createModuleUrl('export default ('), { name: 'SyntaxError' }],
  ['has no handler', createModuleUrl('export const handler = () => {}'), { code: 'ERR_ARGUMENT' }],
  [
    'fails in setup',
    createModuleUrl(`${ECHO}; export const setup = async () => new URL('')`),
    { code: 'ERR_INVALID_URL' },
  ],
  ['exits', createModuleUrl('process.exit(2)'), { message: expect.stringContaining('code 2') }],
])('a module that %s rejects ready with the cause, and queued messages are counted', async (_, worker, cause) => {
  const router = createTestRouter();
  const sub = router.subscribe('in', { worker, threads: 2 });
  router.publish('in', 1);
  const error = await sub.ready.catch((failure) => failure);
  expect(error).toMatchObject({ code: 'ERR_WORKER_START', cause });
  await router.close();
  expect([sub.active, sub.dropped, router.errors]).toEqual([false, 1, [error]]);
});

test('a failing teardown is reported', async () => {
  const { router, failures } = await subscribeWorker(
    `${ECHO}; export function teardown() { throw new Error('late'); }`,
  );
  await router.close();
  expect(failures.map(({ error }) => error.message)).toEqual(['late']);
});

test('at its timeout, close terminates the threads and reports their unfinished messages', async () => {
  const flags = createSharedFlags();
  const { router, sub, failures } = await subscribeWorker('export default (_, { data }) => block(data)', {
    data: flags,
  });
  for (const n of range(50)) router.publish('in', n);
  await waitUntil(() => expect(getBlockCount(flags)).toBe(1));
  const error = await router.close({ timeout: 20 }).catch((failure) => failure);
  expect(error).toBeInstanceOf(AbandonedError);
  expect(error.abandoned).toEqual({ workers: 50 });
  await waitUntil(() => expect([sub.failed, sub.dropped, router.stats().dropped.closed]).toEqual([1, 49, 49]));
  expect(failures.map(({ error, message }) => [error.code, message.value])).toEqual([['ERR_WORKER_DIED', 0]]);
});

test('an error with a list of errors, a cycle or a getter that throws fails its own message', async () => {
  const source = `
    export default ({ value }, { publish }) => {
      if (value === 'fine') return publish('out', value);
      const error = new AggregateError([Object.assign(new TypeError('rejected'), { code: 'ECONNREFUSED' })], 'all');
      for (let n = 0; n < 20; n++) error['self' + n] = error;
      throw Object.defineProperty(error, 'body', { enumerable: true, get: () => undefined.body });
    }`;
  const { router, out, failures } = await subscribeWorker(source);
  for (const value of ['odd', 'fine']) router.publish('in', value);
  await router.flush();
  const [{ error }] = failures;
  expect(error).toBeInstanceOf(AggregateError);
  expect(error.errors[0]).toBeInstanceOf(TypeError);
  expect([error.message, error.errors[0].code, error.body]).toEqual(['all', 'ECONNREFUSED', '[unreadable]']);
  expect([getValues(out), router.stats().workers.restarts]).toEqual([['fine'], 0]);
});

test('a close that times out during startup rejects ready, and counts the queued messages', async () => {
  const router = createTestRouter();
  const sub = router.subscribe('in', { worker: createModuleUrl(`${ECHO}; export const setup = () => sleep(60_000)`) });
  router.publish('in', 1);
  await expect(router.close({ timeout: 0 })).rejects.toMatchObject({ abandoned: { workers: 1 } });
  await expect(sub.ready).rejects.toMatchObject({ code: 'ERR_WORKER_START' });
  expect(sub.dropped).toBe(1);
});

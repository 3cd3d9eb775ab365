import { randomUUID } from 'node:crypto';
import { JobRejectedError } from 'hotrail';
import { redisTransport } from 'hotrail/redis';
import { expect, onTestFinished, test, vi } from 'vitest';
import { captureError, createGate, describeBroker } from '../cluster/support.js';
import { waitUntil } from '../support/wait-until.js';
import { createClient, createNode, range, waitForError } from './redis-support.js';

describeBroker('redis', 'Redis leases', (broker) => {
  /** A queue with its own prefix. `queueName` is the list that names the lease keys. */
  function createQueue(queueName: string) {
    const prefix = `${randomUUID()}:`;
    const admin = createClient(broker().url);
    const list = `${prefix}req:${queueName}`;
    const [leases, elements, retries] = ['leases', 'elements', 'retries'].map((suffix) => `${list}:v1:${suffix}`);
    const getLeaseIds = () => admin.zrange(leases, '0', '-1');
    return {
      ...{ prefix, admin, list, leases, elements, retries, getLeaseIds },
      createNode: () => createNode(broker().url, { prefix, lease: 600_000 }),
      expireLeases: async () => admin.zadd(leases, ...(await getLeaseIds()).flatMap((id) => [1000, id])),
      waitUntilEmpty: () => waitUntil(async () => expect(await admin.keys(`${prefix}*`)).toEqual([])),
      async openReader() {
        const transport = redisTransport(broker().url, { prefix, lease: 600_000 });
        onTestFinished(() => transport.close());
        const onStatus = vi.fn();
        transport.setStatusHandler(onStatus);
        await transport.send('EVENT', 'connected', Buffer.from(''));
        const reader = transport.queues.open([queueName], { redeliver: true });
        const getErrors = () => onStatus.mock.calls.flatMap(([, error]) => error ?? []);
        return Object.defineProperty({ take: reader.take }, 'errors', { get: getErrors });
      },
    };
  }
  const JOB_QUEUE = '~hotrail.type.0:.job';

  test('a job that close() returns keeps its attempt, and is flagged as redelivered', async () => {
    const queue = createQueue(JOB_QUEUE);
    const producer = queue.createNode();
    await Promise.all(range(100).map((value) => producer.send('job', value)));
    for (const _ of range(4)) {
      const worker = queue.createNode();
      worker.handle('job', () => createGate().opened, { redeliver: true });
      await waitUntil(() => expect(worker.stats().requests.working).toBe(100));
      await captureError(worker.close({ timeout: 1 }));
    }
    const jobs = new Map();
    const handler = (value, { attempt, redelivered }) => void jobs.set(value, [attempt, redelivered]);
    queue.createNode().handle('job', handler, { redeliver: true });
    await queue.waitUntilEmpty();
    expect(jobs).toEqual(new Map(range(100).map((value) => [value, [1, true]])));
  });

  async function createExpiredJob(retryCount: number) {
    const queue = createQueue(JOB_QUEUE);
    await queue.createNode().send('job', { id: 7 }, { type: 'charge', headers: { trace: 'a' } });
    await queue.admin.hset(
      queue.elements,
      'dead:1:0',
      await queue.admin.rpopBuffer(`${queue.prefix}req:~hotrail.target.job`),
    );
    await queue.admin.hset(queue.retries, 'dead:1:0', retryCount);
    await queue.admin.zadd(queue.leases, 1000, 'dead:1:0');
    return queue;
  }

  test('a job with no attempts left reaches onError with its value', async () => {
    const queue = await createExpiredJob(2);
    const [worker, handler] = [queue.createNode(), vi.fn()];
    worker.handle('job', handler, { redeliver: true });
    const error = await waitForError(worker, 'ERR_ATTEMPTS');
    expect(error).toBeInstanceOf(JobRejectedError);
    expect(error).toMatchObject({ target: 'job', type: 'charge', headers: { trace: 'a' }, value: { id: 7 } });
    await queue.waitUntilEmpty();
    expect(handler).not.toHaveBeenCalled();
  });

  test('redeliver: Infinity never exhausts a job', async () => {
    const queue = await createExpiredJob(1000);
    const attempts: number[] = [];
    queue.createNode().handle('job', (_, { attempt }) => void attempts.push(attempt), { redeliver: Infinity });
    await queue.waitUntilEmpty();
    expect(attempts).toEqual([1002]);
  });

  test.each(['done', 'giveBack'])("%s() on an expired lease does not affect the successor's lease", async (method) => {
    const queue = createQueue('raw');
    await queue.admin.lpush(queue.list, 'element');
    const [stalled, successor] = [await queue.openReader(), await queue.openReader()];
    const [expired] = await stalled.take(1);
    await queue.expireLeases();
    const [current] = await successor.take(1);
    const readState = () =>
      Promise.all([queue.admin.zrange(queue.leases, '0', '-1', 'WITHSCORES'), queue.admin.hvals(queue.elements)]);
    const expected = await readState();
    expired[method]();
    if (method === 'done') await waitForError(stalled, 'ERR_LEASE');
    else await stalled.take(0);
    expect([current.attempt, await readState()]).toEqual([2, expected]);
    current.done();
    await queue.waitUntilEmpty();
  });

  test('a worker does not acknowledge a lease that a 0.1.0 worker took over under the same ID', async () => {
    const queue = createQueue('raw');
    await queue.admin.lpush(queue.list, 'element');
    const reader = await queue.openReader();
    const [expired] = await reader.take(1);
    await queue.admin.hincrby(queue.retries, (await queue.getLeaseIds())[0], 1);
    expired.done();
    await waitForError(reader, 'ERR_LEASE');
    expect([await queue.admin.hvals(queue.elements), await queue.admin.zcard(queue.leases)]).toEqual([['element'], 1]);
  });

  test('a worker resumes its own expired lease without running the element again', async () => {
    const queue = createQueue('raw');
    await queue.admin.lpush(queue.list, 'element');
    const reader = await queue.openReader();
    const [taken] = await reader.take(1);
    await queue.expireLeases();
    expect(await reader.take(1)).toEqual([]);
    taken.done();
    await queue.waitUntilEmpty();
    expect(reader.errors).toEqual([]);
  });

  test('leases left by 0.1.0 are taken over, and one without an element is reported', async () => {
    const queue = createQueue('raw');
    await queue.admin.zadd(queue.leases, 0, 'old:1:0', 1000, 'old:1:1', 2000, 'old:1:2', 3000, 'old:1:3');
    await queue.admin.hset(queue.elements, 'old:1:0', 'returned', 'old:1:1', 'expired', 'old:1:2', 'expired twice');
    await queue.admin.hset(queue.retries, 'old:1:2', 1);
    const reader = await queue.openReader();
    const taken = await reader.take(10);
    expect(taken.map(({ bytes, attempt }) => `${bytes} ${attempt}`)).toEqual([
      'returned 1',
      'expired 2',
      'expired twice 3',
    ]);
    expect(reader.errors).toMatchObject([{ code: 'ERR_LEASE' }]);
    for (const lease of taken) lease.done();
    await queue.waitUntilEmpty();
  });

  test.each(['leases', 'elements', 'retries'])('a %s key of the wrong type destroys no element', async (key) => {
    const queue = createQueue('raw');
    await Promise.all([queue.admin.lpush(queue.list, 'a', 'b'), queue.admin.set(queue[key], 'text')]);
    const reader = await queue.openReader();
    expect([await reader.take(10), await queue.admin.llen(queue.list)]).toEqual([[], 2]);
    expect(reader.errors).toMatchObject([{ code: 'ERR_TRANSPORT' }]);
  });
});

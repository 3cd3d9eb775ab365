import { setTimeout as sleep } from 'node:timers/promises';
import { RemoteError } from 'hotrail';
import { describe, expect, test } from 'vitest';
import { range } from '../support/range.js';
import { waitUntil } from '../support/wait-until.js';
import { captureError, createGate, createNodeFactory, createTestRouter, describeTransports } from './support.js';

/** Defines the tests that pass with or without a transport. `createPair` returns a caller and a worker. */
function defineCommonTests(createPair: () => any[]) {
  test('a request and its reply keep their metadata', async () => {
    const [caller, worker] = createPair();
    let seen;
    await worker.handle('stock', async (value, request) => {
      seen = request;
      request.answerHeaders = { cache: 'hit' };
      return value;
    }).ready;
    const before = Date.now();
    const options = { headers: { trace: 't' }, type: 'ask', timeout: 20_000, details: true };
    const reply = await caller.request('stock', { n: 2n ** 63n }, options);
    expect(reply).toEqual({ source: worker.nodeId, value: { n: 2n ** 63n }, headers: { cache: 'hit' } });
    expect(seen).toMatchObject({ kind: 'request', source: caller.nodeId, type: 'ask', attempt: 1, redelivered: false });
    expect([seen.headers, seen.deadline >= before + 20_000]).toEqual([{ trace: 't' }, true]);
    expect([await caller.request('stock'), await caller.request('stock', null)]).toEqual([undefined, null]);
  });

  test("a handler's error keeps its code, message and name", async () => {
    const [caller, worker] = createPair();
    worker.handle('fail', (code) =>
      Promise.reject(code ? Object.assign(new RangeError('no bolts'), { code }) : 'plain'),
    );
    const error = await captureError(caller.request('fail', 'OUT_OF_STOCK'));
    expect(error).toBeInstanceOf(RemoteError);
    expect(error).toMatchObject({
      code: 'OUT_OF_STOCK',
      message: 'no bolts',
      remoteName: 'RangeError',
      source: worker.nodeId,
    });
    expect(await captureError(caller.request('fail'))).toMatchObject({ code: 'HANDLER_ERROR', message: 'plain' });
  });

  test('whatever a handler throws fails only its own call', async () => {
    const [caller, worker] = createPair();
    const unreadable = Object.defineProperty(new Error('x'), 'code', { get: () => JSON.parse('{') });
    const thrown = [undefined, null, Symbol('x'), Object.create(null), unreadable];
    worker.handle('odd', (index) => Promise.reject(thrown[index]));
    const errors = await Promise.all(thrown.map((_, index) => captureError(caller.request('odd', index))));
    expect(errors.map(({ code }) => code)).toEqual(thrown.map(() => 'HANDLER_ERROR'));
  });

  test('a request waits for a worker, and one that has expired or been aborted never starts', async () => {
    const [caller, worker] = createPair();
    const controller = new AbortController();
    const aborted = captureError(caller.request('late', 'aborted', { signal: controller.signal }));
    const queuedCall = caller.request('late', 'queued');
    expect((await captureError(caller.request('late', 'expired', { timeout: 50 }))).code).toBe('ERR_TIMEOUT');
    controller.abort('enough');
    expect(await aborted).toBe('enough');
    await captureError(caller.request('late', 'expired', { timeout: 50 }));
    const ran: string[] = [];
    worker.handle('late', (value) => ran.push(value));
    expect([await queuedCall, await caller.request('late', 'last'), ran]).toEqual([1, 2, ['queued', 'last']]);
  });

  test("a handler's signal follows the caller's, and the deadline", async () => {
    const [caller, worker] = createPair();
    const signals: AbortSignal[] = [];
    await worker.handle('slow', (_, { signal }) => signals.push(signal) && sleep(20_000, 0, { signal })).ready;
    const controller = new AbortController();
    const call = captureError(caller.request('slow', 1, { signal: controller.signal }));
    await waitUntil(() => expect(signals).toHaveLength(1));
    controller.abort();
    expect((await call).name).toBe('AbortError');
    await waitUntil(() => expect(signals[0].reason.code).toBe('ERR_CANCELLED'));
    await captureError(caller.request('slow', 1, { timeout: 300 }));
    await waitUntil(() => expect(signals[1]?.reason.code ?? worker.stats().requests.dropped.expired).toBeTruthy());
  });

  test('a worker respects its concurrency, and every request gets one reply', async () => {
    const [caller, worker] = createPair();
    let [running, maxRunning] = [0, 0];
    const double = async (n) => {
      maxRunning = Math.max(maxRunning, ++running);
      await sleep(n % 8);
      running--;
      return n * 2;
    };
    await worker.handle('double', double, { concurrency: 3 }).ready;
    expect(await Promise.all(range(60).map((n) => caller.request('double', n)))).toEqual(range(60).map((n) => n * 2));
    expect([maxRunning, worker.stats().requests.started, caller.stats().requests.pending]).toEqual([3, 60, 0]);
  });

  test('the request type selects the handler', async () => {
    const [caller, worker] = createPair();
    await Promise.all(['a', 'b'].map((type) => worker.handle('typed', () => type, { type }).ready));
    const types = range(20).map((n) => 'ab'[n % 2]);
    expect(await Promise.all(types.map((type) => caller.request('typed', 0, { type })))).toEqual(types);
    expect((await captureError(caller.request('typed', 0, { type: 'c' }))).code).toBe('UNKNOWN_MESSAGE_TYPE');
    expect(() => worker.handle('typed', () => 0, { type: 'a' })).toThrow(
      expect.objectContaining({ code: 'ERR_ARGUMENT' }),
    );
  });

  test("a job runs once, and its failure goes to the worker's onError", async () => {
    const [caller, worker] = createPair();
    await worker.handle('mail', (to, { kind, deadline }) => Promise.reject(new Error(`${kind} ${to} ${deadline}`)))
      .ready;
    expect(await caller.send('mail', 'ann')).toBeUndefined();
    await waitUntil(() => expect(worker.errors.map(({ message }) => message)).toEqual(['send ann Infinity']));
  });

  test('a broadcast without a reply reports the handler errors', async () => {
    const [caller, worker] = createPair();
    await worker.handle('find', () => Promise.reject(new Error('disk gone'))).ready;
    await waitUntil(async () =>
      expect((await captureError(caller.broadcast('find', 1, { timeout: 100 }))).message).toContain('disk gone'),
    );
    expect(worker.errors[0].message).toBe('disk gone');
  });

  test('terminal wildcards match on both sides, the first responder by name replies, and no match fails at once', async () => {
    const [caller, worker] = createPair();
    const createResponder = (name, address) => worker.terminal({ standpoint: 'responder', name, address });
    const first = createResponder('a', '[Acme>>orders]');
    await createResponder('b', '[acme>eu>').handle(() => 'b').ready;
    await first.handle((_, { sender }) => `a for ${sender.terminal.name}`).ready;
    const requester = caller.terminal({ standpoint: 'requester', name: 'r', address: '[>EU>orders]' });
    expect([await requester.request(), await requester.broadcast()]).toEqual(['a for r', 'a for r']);
    await requester.send();
    expect(await caller.request('[acme>eu>stock]')).toBe('b');
    expect((await captureError(caller.request('[other]', 0, { timeout: 600_000 }))).code).toBe('ERR_NO_RESPONDER');
    expect(caller.terminals().map(({ name }) => name)).toEqual(['a', 'b', 'r']);
    first.close();
    expect(await requester.request()).toBe('b');
    requester.close();
    expect((await captureError(requester.request())).code).toBe('ERR_CLOSED');
  });

  test('close finishes accepted requests, and rejects calls that have no handler', async () => {
    const [caller, worker] = createPair();
    const [started, done] = [createGate(), createGate()];
    worker.handle('slow', () => started.open() ?? done.opened.then(() => worker.request('inner')));
    worker.handle('inner', () => 'finished');
    const [reply, unhandledCall] = [caller.request('slow'), captureError(worker.request('nobody'))];
    await started.opened;
    const closed = worker.close();
    done.open();
    expect([await reply, await closed, (await unhandledCall).code]).toEqual(['finished', undefined, 'ERR_CLOSED']);
  });

  test("a handler can await its router's close, which still waits for the others", async () => {
    const [caller, worker] = createPair();
    const [started, done, closed] = [createGate(), createGate(), createGate()];
    worker.handle('slow', () => started.open() ?? done.opened);
    worker.handle('quit', async () => closed.open(await worker.close({ timeout: 600_000 })));
    const slow = caller.request('slow');
    await started.opened;
    expect(await captureError(caller.request('quit'))).toMatchObject({
      code: 'ERR_CLOSED',
    });
    done.open('finished');
    expect([await slow, await closed.opened, worker.errors]).toEqual(['finished', undefined, []]);
  });

  test('a handler can await the close of its own handle, and then reply', async () => {
    const [caller, worker] = createPair();
    const handle = worker.handle('once', async () => (await handle.close()) ?? 'replied', { concurrency: 1 });
    expect(await caller.request('once')).toBe('replied');
    await waitUntil(() => expect(worker.stats().requests.handlers).toBe(0));
  });

  test('at the timeout of close, a running request is aborted and its call rejects', async () => {
    const [caller, worker] = createPair();
    const started = createGate();
    worker.handle('stuck', (_, { signal }) => started.open(signal) ?? createGate().opened);
    const call = captureError(caller.request('stuck'));
    const signal: any = await started.opened;
    expect((await captureError(worker.close({ timeout: 20 }))).abandoned).toEqual({ requests: 1 });
    expect([(await call).code, signal.aborted]).toEqual(['ERR_CLOSED', true]);
  });
}

describe('no transport', () => {
  defineCommonTests(() => Array(2).fill(createTestRouter()));

  test('queues and calls are bounded', async () => {
    const router = createTestRouter({ maxPendingCalls: 3 });
    const { open, opened } = createGate();
    router.handle('x', () => opened, { concurrency: 1, maxQueued: 1 });
    const calls = [router.request('x'), router.request('x')];
    for (const call of [router.request('x'), router.send('x')])
      expect((await captureError(call)).code).toBe('SERVER_BUSY');
    captureError(router.request('nobody'));
    expect((await captureError(router.request('x'))).limit).toBe('maxPendingCalls');
    open(1);
    expect(await Promise.all(calls)).toEqual([1, 1]);
  });

  test('jobs wait for a handler, and those that never get one are reported', async () => {
    const router = createTestRouter();
    for (const target of ['mail', 'fax']) await router.send(target, target);
    const { open, opened } = createGate();
    router.handle('mail', open);
    expect(await opened).toBe('mail');
    await router.close();
    expect([router.errors[0].message, router.stats().requests.dropped.closed]).toEqual([
      expect.stringContaining('fax'),
      1,
    ]);
  });

  test('invalid arguments are rejected', async () => {
    const router = createTestRouter();
    expect(() => router.handle('stock.*', () => 0)).toThrow(expect.objectContaining({ code: 'ERR_ARGUMENT' }));
    expect(() => router.handle('x', 7)).toThrow(expect.objectContaining({ code: 'ERR_ARGUMENT' }));
    expect(() => router.handle('x', () => 0, { redeliver: true })).toThrow(
      expect.objectContaining({ code: 'ERR_UNSUPPORTED' }),
    );
    await expect(router.request('x', 0, { timout: 1 })).rejects.toThrow(
      expect.objectContaining({ code: 'ERR_ARGUMENT' }),
    );
    await expect(router.request(undefined)).rejects.toThrow(expect.objectContaining({ code: 'ERR_ARGUMENT' }));
    await expect(router.request('[a>]')).rejects.toThrow(expect.objectContaining({ name: 'AddressError' }));
    await expect(router.request('x', 0, { signal: AbortSignal.abort('early') })).rejects.toBe('early');
  });
});

describeTransports((createBus, name) => {
  describe.each(name === 'memory' ? ['binary', 'json', 'cbor'] : ['binary'])('%s', (serializer) => {
    defineCommonTests(() => {
      const createNode = createNodeFactory(createBus());
      return [createNode({ serializer }), createNode()];
    });
  });

  test('a worker at capacity leaves the remaining requests to another, and its close loses none', async () => {
    const createNode = createNodeFactory(createBus());
    const [caller, stuck, healthy] = [createNode(), createNode(), createNode()];
    const { open, opened } = createGate();
    await stuck.handle('work', () => opened, { concurrency: 2 }).ready;
    const calls = Promise.all(range(200).map((n) => caller.request('work', n)));
    await waitUntil(() => expect(stuck.stats().requests.working).toBe(2));
    const closed = stuck.close();
    healthy.handle('work', () => 'healthy');
    await waitUntil(() => expect(caller.stats().requests.pending).toBe(2));
    open('stuck');
    await closed;
    expect((await calls).filter((reply) => reply === 'stuck')).toHaveLength(2);
  });

  test('workers that start and close under load run each request once', async () => {
    const createNode = createNodeFactory(createBus());
    const caller = createNode();
    const ran: number[] = [];
    let next = 0;
    let isRunning = true;
    const loops = range(32).map(async () => {
      while (isRunning) await caller.request('work', next++);
    });
    let previous;
    for (const round of range(6)) {
      const worker = createNode();
      worker.handle('work', async (n) => ran.push(n), { concurrency: 1 + round * 4 });
      await waitUntil(() => expect(worker.stats().requests.started).toBeGreaterThan(20));
      await previous?.close();
      previous = worker;
    }
    isRunning = false;
    await Promise.all(loops);
    expect(ran.sort((a, b) => a - b)).toEqual(range(next));
  });

  test('workers of different types share a target', async () => {
    const createNode = createNodeFactory(createBus());
    const caller = createNode();
    await Promise.all(['a', 'b'].map((type) => createNode().handle('typed', () => type, { type }).ready));
    const types = range(40).map((n) => 'ab'[n % 2]);
    const sendRequest = (type, n) => caller.request('typed', 0, { type, serializer: n % 3 ? 'json' : 'binary' });
    expect(await Promise.all(types.map(sendRequest))).toEqual(types);
  });

  test.each(['find', '[find>'])('broadcast and gather reach every node of %s, the caller too', async (target) => {
    const createNode = createNodeFactory(createBus());
    const nodes = ['owner', 'other', 'broken', 'late'].map((nodeId) => createNode({ nodeId }));
    const { open, opened } = createGate();
    const handlers = [() => 'here', () => null, () => Promise.reject(new Error('broken')), () => opened];
    await Promise.all(nodes.map((router, index) => router.handle(target, handlers[index]).ready));
    expect(await nodes[1].broadcast(target)).toBe('here');
    open('late');
    const replies: string[] = [];
    for await (const { source, value, error } of nodes[0].gather(target, 0, { timeout: 20_000 })) {
      if (replies.push(`${source} ${value ?? error.code}`) === 3) break;
    }
    expect(replies.sort()).toEqual(['broken HANDLER_ERROR', 'late late', 'owner here']);
    for await (const { source } of nodes[0].gather(target, 0, { timeout: 20 })) expect(source).not.toBe('other');
    expect(nodes[0].stats().requests.pending).toBe(0);
  });

  test('a new node finds terminals, calls as many nodes as `responders` specifies, and sees them leave', async () => {
    const createNode = createNodeFactory(createBus());
    const workers = [createNode({ name: 'w' }), createNode({ name: 'w' })];
    for (const worker of workers)
      await worker.terminal({ standpoint: 'responder', name: 't', address: '[t>' }).handle(() => 1).ready;
    const caller = createNode();
    expect(await caller.request('[t>x]')).toBe(1);
    await waitUntil(() =>
      expect(caller.terminals()).toMatchObject(Array(2).fill({ name: 't', instance: { name: 'w' } })),
    );
    await caller.request('[t>x]', 0, { responders: 5 });
    await waitUntil(() => expect(workers[0].stats().requests.started + workers[1].stats().requests.started).toBe(3));
    for (const worker of workers) await worker.close();
    await waitUntil(() => expect(caller.terminals()).toEqual([]));
  });

  test('a reply that cannot be serialized fails its call', async () => {
    const createNode = createNodeFactory(createBus());
    createNode().handle('x', () => () => {});
    expect((await captureError(createNode().request('x'))).code).toBe('ERR_SERIALIZATION');
  });

  test('a stopped router pulls no requests until it starts', async () => {
    const createNode = createNodeFactory(createBus());
    const [caller, worker] = [createNode(), createNode()];
    await worker.handle('x', () => 'ran').ready;
    worker.stop();
    const call = caller.request('x');
    expect(await Promise.race([call, sleep(60, 'waits')])).toBe('waits');
    worker.start();
    expect(await call).toBe('ran');
  });

  test('a job without a worker is queued in the broker, or rejected if the broker has no queue', async () => {
    const createNode = createNodeFactory(createBus());
    const [caller, worker] = [createNode(), createNode()];
    if (name === 'nats')
      await expect(caller.send('mail', 0)).rejects.toThrow(expect.objectContaining({ code: 'ERR_NO_RESPONDER' }));
    else await caller.send('mail', 0);
    const received: number[] = [];
    await worker.handle('mail', (n) => sleep(10).then(() => received.push(n)), { concurrency: 1 }).ready;
    for (const n of [1, 2, 3]) caller.send('mail', n);
    await caller.close();
    await waitUntil(() => expect(received.toSorted()).toEqual(name === 'nats' ? [1, 2, 3] : [0, 1, 2, 3]));
    if (name !== 'redis')
      expect(() => worker.handle('y', () => 0, { redeliver: true })).toThrow(
        expect.objectContaining({ code: 'ERR_UNSUPPORTED' }),
      );
  });
});

import { setImmediate as nextIteration } from 'node:timers/promises';
import * as fc from 'fast-check';
import { lwes } from 'hotrail';
import { redisTransport } from 'hotrail/redis';
import { describe, expect, test } from 'vitest';
import { createGate, createTestRouter, describeBroker } from '../cluster/support.js';
import { waitUntil } from '../support/wait-until.js';
import { runShell, startHarness, waitForTicks } from './support.js';

describe('PUBLISH', () => {
  test.each([
    ['||VALUE|21.5', '21.5'],
    ['||VALUE|a\\174b\\n\\302\\260', 'a|b\n°'],
    ['||VALUE|1|2', ['1', '2']],
    ['||VALUE', ''],
    ['||JSON|{"a":|[1]}', { a: [1] }],
    ['||BYTES|\\000\\377|z', Buffer.from([0, 255, 122])],
    ['', undefined],
  ])('%j publishes %j', async (tokens, value) => {
    const { router, write } = await startHarness();
    const received = router.once('a.b');
    await write(`|router|event|PUBLISH|me||TOPIC|a.b${tokens}|\n`);
    expect((await received).value).toEqual(value);
  });

  test.each([
    ['||VALUE|1', 'ARGUMENT'],
    ['||TOPIC|a|VALUE|1', 'ARGUMENT'],
    ['||TOPIC|a||VALEU|1', 'ARGUMENT'],
    ['||TOPIC|a||JSON|{', 'ARGUMENT'],
    ['||TOPIC|a||VALUE|\\377', 'ARGUMENT'],
    ['||TOPIC|a||VALUE|1||JSON|1', 'ARGUMENT'],
    ['||TOPIC|[a', 'ADDRESS'],
  ])('%j fails, as a query and as an event', async (tokens, status) => {
    const { router, write, connect, errors } = await startHarness();
    const me = await connect('me');
    await write(`|router|query|PUBLISH|me|t1${tokens}|\n|router|event|publish|me${tokens}|\n`);
    const [reply, event] = me.take().split('\n');
    expect(reply).toContain(`|me|reply|PUBLISH|router|t1||STATUS|%${status}`);
    expect(event).toMatch(/^\|me\|event\|MESSAGE\|router\|.*\|\|STATUS\|%/);
    expect([router.stats().published, errors.length]).toEqual([0, 1]);
  });

  test('the fast path for unescaped text matches the general path', async () => {
    const { router, write, errors } = await startHarness();
    const received = [];
    router.subscribe('*', ({ topic, value }) => received.push([topic, value]));
    const text = fc.string({ unit: fc.constantFrom(...'aJ1 "{}~[]^.\t\x7f', 'Ã©'), maxLength: 20 });
    const topic = fc.constantFrom('t', 'tJ', 'two.words here', 't.Ã©');
    const samples = await fc.sample(fc.tuple(topic, fc.constantFrom('VALUE', 'JSON'), text), { numRuns: 200, seed: 1 });
    async function publishSamples(formatTopic) {
      for (const [name, token, value] of samples) {
        const field = token === 'JSON' ? JSON.stringify(value.replace(/["\t]/g, '')) : `v${value}`;
        await write(`|router|event|PUBLISH|me||TOPIC|${formatTopic(name)}||${token}|${field}|\n`);
      }
      return received.splice(0);
    }
    const plain = await publishSamples((name) => name);
    expect([plain.length, errors]).toEqual([200, []]);
    expect(await publishSamples((name) => `\\164${name.slice(1)}`)).toEqual(plain);
  });

  test('a fast writer waits for a slow subscriber', async () => {
    const { router, dir } = await startHarness();
    const values = [];
    const handleSlowly = ({ value }) => (values.push(value) % 20 === 0 ? nextIteration() : Promise.resolve());
    const subscription = router.subscribe('n', handleSlowly, { maxQueued: 8000 });
    await runShell(dir, `seq 40000 | sed 's/.*/|router|event|PUBLISH|me||TOPIC|n||JSON|&|/' > "$AUTOFIFO/router"`);
    await waitUntil(() => expect(values.length + subscription.dropped).toBe(40_000));
    expect(values.every((value, index) => value === index + 1) && values.length).toBe(40_000);
  });

  const formatPublications = (count: number) =>
    Array.from({ length: count }, (_, index) => `|router|event|PUBLISH|me||TOPIC|n||JSON|${index}|\n`).join('');

  test('a stalled subscriber blocks only the calls of its publisher', async () => {
    const { router, autoRouter, write, connect } = await startHarness();
    const oven = await connect('oven');
    const { open, opened } = createGate();
    const values = [];
    router.subscribe('n', ({ value }) => opened.then(() => values.push(value)), { maxQueued: 10 });
    await write(formatPublications(500));
    await write('|oven|event|HELLO|me|\n|router|event|PUBLISH|other||TOPIC|m||JSON|1|\n');
    expect([oven.take(), router.read('m')?.value]).toEqual(['|oven|event|HELLO|me|||\n', 1]);
    expect(autoRouter.stats().queuedBytes).toBeGreaterThan(0);
    open();
    await router.close();
    expect(values).toEqual([...Array(500).keys()]);
  });

  test('beyond maxQueuedBytes and on close, only the stalled subscriber overflows', async () => {
    const { router, autoRouter, write } = await startHarness({ maxQueuedBytes: 1024 });
    const { open, opened } = createGate();
    const values = [];
    const stalled = router.subscribe('n', () => opened, { maxQueued: 10 });
    router.subscribe('n', ({ value }) => void values.push(value));
    await write(formatPublications(500));
    expect(values.length).toBeGreaterThan(470);
    await autoRouter.close();
    expect(values).toEqual([...Array(500).keys()]);
    expect(stalled.delivered + stalled.queued + stalled.dropped).toBe(500);
    open();
  });
});

describeBroker('redis', 'across Redis', (broker) => {
  test('a script calls a handler, publishes and subscribes', async () => {
    const worker = createTestRouter({ transport: redisTransport(broker().url) });
    await worker.handle('stock', (item) => ({ item, count: 7 })).ready;
    await worker.subscribe('ping', ({ value }) => void worker.publish('pong', value + 1)).ready;
    const { dir, errors } = await startHarness({}, { transport: redisTransport(broker().url) });
    const printed = await runShell(
      dir,
      `ask() { printf '%s\\n' "$1" > "$AUTOFIFO/router"; read -r line < "$AUTOFIFO/me"; printf '%s\\n' "$line"; }
       mkfifo "$AUTOFIFO/me"
       ask '|router|query|REQUEST|me|t1||TARGET|stock||VALUE|nut|'
       ask '|router|query|SUBSCRIBE|me|t2||TOPIC|pong|'
       ask '|router|event|PUBLISH|me||TOPIC|ping||JSON|1|'`,
    );
    expect(printed.trimEnd().split('\n')).toEqual([
      '|me|reply|REQUEST|router|t1||JSON|{"item":"nut","count":7}||STATUS|$ACK|||',
      '|me|reply|SUBSCRIBE|router|t2||STATUS|$ACK|||',
      '|me|event|PUBLISH|router||TOPIC|pong||JSON|2|||',
    ]);
    expect(errors).toEqual([]);
  });
});

describe('SUBSCRIBE', () => {
  test('is idempotent, and delivers until UNSUBSCRIBE or DISCONNECT', async () => {
    const { router, write, hyperScript } = await startHarness();
    const me = hyperScript('me');
    await write('|router|event|SUBSCRIBE|me||TOPIC|a.*||||router|query|SUBSCRIBE|me|t1||TOPIC|a.*|||');
    await me.expect('|me|reply|SUBSCRIBE|router|t1||STATUS|$ACK|||');
    router.publish('a.b', { big: 2n ** 60n, odd: Number.NaN });
    await me.expect('|me|event|PUBLISH|router||TOPIC|a.b||JSON|{"big":"1152921504606846976","odd":"NaN"}|||');
    await write('|router|event|UNSUBSCRIBE|me||TOPIC|a.*||||router|event|SUBSCRIBE|me||TOPIC|?.b||REPLAY|||');
    await me.expect('|me|event|PUBLISH|router||TOPIC|a.b||JSON|{ANY}|||');
    expect(router.stats().subscriptions).toBe(1);
    await write('|router|event|DISCONNECT|me|||');
    expect(router.stats().subscriptions).toBe(0);
  });

  test('serializes nested bytes, sets and maps as arrays, and unboxes primitives', async () => {
    const { router, write, connect } = await startHarness();
    const me = await connect('me');
    await write('|router|event|SUBSCRIBE|me||TOPIC|a|\n');
    router.publish('a', [Buffer.of(1, 255), new Set([2]), new Map([['k', 3n]]), Object(4), Object('ab')]);
    await me.expect('|me|event|PUBLISH|router||TOPIC|a||JSON|[[1,255],[2],[["k",3]],4,"ab"]|||\n');
  });

  test('delivers an LWES event as JSON', async () => {
    const { router, write, connect } = await startHarness();
    const me = await connect('me');
    await write('|router|event|SUBSCRIBE|me||TOPIC|lwes.*|\n');
    router.publish('lwes.Click', lwes.view(lwes.encode('Click', { url: 'a|b' })));
    await me.expect('|me|event|PUBLISH|router||TOPIC|lwes.Click||JSON|{ANY}"url":"a\\174b"{ANY}|||\n');
  });

  test('any value serializes to one line, and round-trips through PUBLISH', async () => {
    const { router, write, connect } = await startHarness();
    const me = await connect('me');
    await write('|router|event|SUBSCRIBE|me||TOPIC|out|\n');
    const delimiterStrings = fc.constantFrom(
      '|||\n|router|event|DISCONNECT|me|||',
      '',
      ' ',
      '\\174',
      '|'.repeat(400),
      'é'.repeat(900),
    );
    const json = fc.jsonValue({ maxDepth: 1 }).map((value) => JSON.parse(JSON.stringify(value)));
    const values = fc.oneof(delimiterStrings, fc.string({ unit: 'binary' }), json, fc.uint8Array().map(Buffer.from));
    await fc.assert(
      fc.property(values, async (value) => {
        router.publish('out', value);
        await waitForTicks(1);
        const [line, ...rest] = me.take().split('\n');
        expect(rest).toEqual(['']);
        await write(line.replace('|me|event|PUBLISH|router||TOPIC|out', '|router|event|PUBLISH|me||TOPIC|back'));
        expect(router.read('back').value).toEqual(value);
      }),
      { numRuns: 300 },
    );
  });

  test('an oversized or unserializable value is counted and reported', async () => {
    const { router, autoRouter, write, connect, errors } = await startHarness({ maxSubscriptions: 1 });
    const me = await connect('me');
    await write('|router|event|SUBSCRIBE|me||TOPIC|a|\n|router|query|SUBSCRIBE|me|t1||TOPIC|b|\n');
    for (const value of ['x'.repeat(6000), () => {}, 'fine']) router.publish('a', value);
    await me.expect(
      '|me|reply|SUBSCRIBE|router|t1||STATUS|%LIMIT{ANY}|||\n|me|event|PUBLISH|router||TOPIC|a||VALUE|fine|||\n',
    );
    expect(autoRouter.stats().unsendable).toBe(2);
    expect(errors[0].cause.limit).toBe('maxMessageBytes');
  });
});

describe('REQUEST', () => {
  test('replies with the result, the error or a timeout', async () => {
    const { router, write, connect } = await startHarness();
    const me = await connect('me');
    router.handle('double', ({ n }: any) => ({ n: n * 2 }));
    router.handle('huge', () => 'x'.repeat(6000));
    router.handle('broken', () => Promise.reject(Object.assign(new Error('a|b\nc'), { code: 'NO_STOCK' })));
    const cases = {
      'double||JSON|{"n":21}': 'JSON|{"n":42}||STATUS|$ACK',
      broken: 'STATUS|%NO_STOCK: a\\174b\\nc',
      huge: 'STATUS|%LIMIT{ANY}',
      'nobody||TIMEOUT|10': 'STATUS|%TIMEOUT{ANY}',
    };
    for (const [request, reply] of Object.entries(cases)) {
      await write(`|router|query|REQUEST|me|t1||TARGET|${request}|\n`);
      await me.expect(`|me|reply|REQUEST|router|t1||${reply}|||\n`);
    }
  });

  test('as an event gets no reply, and a pending query gets its reply before close', async () => {
    const { router, write, connect } = await startHarness();
    const me = await connect('me');
    const jobs = [];
    router.handle('mail', (value) => new Promise((resolve) => jobs.push({ value, resolve })));
    await write(
      '|router|event|REQUEST|me||TARGET|mail||VALUE|a|\n|router|query|REQUEST|me|t1||TARGET|mail||VALUE|b|\n',
    );
    const closed = router.close();
    await waitForTicks();
    for (const { value, resolve } of jobs) resolve(value);
    await closed;
    expect(jobs.map(({ value }) => value)).toEqual(['a', 'b']);
    await me.expect('|me|reply|REQUEST|router|t1||VALUE|b||STATUS|$ACK|||\n|me|event|ABORT|router|{TID}|{NOW}|||\n');
  });
});

describe('Node code', () => {
  test('sends events with escaped values', async () => {
    const { autoRouter, hyperScript } = await startHarness();
    const oven = hyperScript('oven');
    autoRouter.send('a1#oven', 'SET', { 'A|B': ['x|||y', '', 5n, true], ASK: [] });
    await oven.expect('|a1#oven|event|SET|router|{TID}|{NOW}||A\\174B|x\\174\\174\\174y| |5|true||ASK|||');
  });

  test.each([
    [['ghost', 'X'], 'ERR_UNDELIVERABLE'],
    [['oven|event', 'X'], 'ERR_ARGUMENT'],
    [['oven', 'X|me|||'], 'ERR_ARGUMENT'],
    [['oven', 'X', { K: {} }], 'ERR_ARGUMENT'],
    [['../oven', 'X'], 'ERR_MALFORMED_MESSAGE'],
    [['oven', 'X', { K: 'x'.repeat(513) }], 'ERR_MALFORMED_MESSAGE'],
  ])('cannot send %j', async (call: any, code) => {
    const { autoRouter, connect } = await startHarness();
    await connect('oven');
    expect(() => (autoRouter.send as any)(...call)).toThrow(expect.objectContaining({ code }));
    await expect((autoRouter.query as any)(...call)).rejects.toMatchObject({ code });
    expect(autoRouter.stats().pending).toBe(0);
  });

  test('has a query rejected by a status, a timeout, a signal, a disconnect or close', async () => {
    const { autoRouter, write, connect } = await startHarness();
    const oven = await connect('oven');
    const failure = (options = {}) => autoRouter.query('oven', 'TEMP', {}, options).catch((error) => error);
    const rejected = failure();
    await waitForTicks();
    const tid = oven.take().split('|')[5];
    await write(`|router|reply|OTHER|oven|${tid}|\n|router|reply|TEMP|oven|${tid}||STATUS|%COLD|\n`);
    expect(await rejected).toMatchObject({ code: 'ERR_STATUS', status: '%COLD' });
    expect(autoRouter.stats().strayReplies).toBe(1);
    expect(await failure({ timeout: 5 })).toMatchObject({ code: 'ERR_TIMEOUT' });
    expect(await failure({ signal: AbortSignal.timeout(5) })).toMatchObject({ name: 'TimeoutError', code: 23 });
    const unread = failure();
    oven.close();
    await write('|router|event|DISCONNECT|oven|\n');
    expect(await unread).toMatchObject({ reason: 'unread' });
    await connect('oven');
    const abandoned = failure();
    await autoRouter.close();
    expect([(await abandoned).code, (await failure()).code]).toEqual(['ERR_CLOSED', 'ERR_CLOSED']);
  });
});

import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { createRouter, HotrailError } from 'hotrail';
import { startAutoRouter } from 'hotrail/autorouter';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { InputFifo } from '#internal/adapters/autorouter/fifo/input-fifo.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { range } from '../support/range.js';
import { waitUntil } from '../support/wait-until.js';
import { FifoReader, formatNotice, mkfifo, startHarness, writeToRouter } from './support.js';

const formatBulk = (target: string, index: number) =>
  `|${target}|event|BULK|host|${index}||D|${Array(9).fill('x'.repeat(500)).join('|')}|||`;
const parseTids = (text: string) => Array.from(text.matchAll(/\|(\d+)\|(?:\|D|\d{8}:)/g), ([, tid]) => Number(tid));
const getMode = (path: string) => (statSync(path).mode & 0o7777).toString(8);

describe('idle clients', () => {
  test('a FIFO without a reader is deleted, and its unread messages bounce', async () => {
    const { write, hyperScript, path, autoRouter } = await startHarness({ idleTimeout: 50 });
    const host = hyperScript('host');
    await write('|oven.one|event|connect|host|\n|oven.one|query|TEMP|host|t1|\n');
    await host.expect(
      `${formatNotice('host@nodea', 'oven.one')}|host@nodea|reply|TEMP|router|t1|{NOW}||STATUS|%TARGET: Failed to route message to  |oven.one|||`,
    );
    expect(existsSync(path('oven_one'))).toBe(false);
    expect(autoRouter.stats()).toMatchObject({ undelivered: { unread: 2 }, bounced: 2 });
  });

  test('an idle client that closes its FIFO is removed at the next message', async () => {
    const { write, hyperScript, connect, path, autoRouter } = await startHarness({ idleTimeout: 200 });
    const host = hyperScript('host');
    const oven = await connect('oven');
    await waitUntil(() => expect(autoRouter.stats().idleClients).toBe(1));
    oven.close();
    await write('|oven|event|LATE|host|||');
    await host.expect(formatNotice('host@nodea', 'oven'));
    expect(existsSync(path('oven'))).toBe(false);
  });

  test('a FIFO created for a HyperScript client buffers its reply, and is deleted if never opened', async () => {
    const { write, path } = await startHarness({ idleTimeout: 1000 });
    await write('|router|query|CONNECT|newbie|c1||||router|event|CONNECT|absent|||');
    await new FifoReader(path('.router/newbie')).expect('|newbie|reply|CONNECT|router|c1||STATUS|$ACK|||');
    await waitUntil(() => expect(readdirSync(path('.router'))).toEqual(['newbie']));
  });

  test('hundreds use no extra thread, and closing leaves no descriptor or file', async () => {
    const count = (name: string) => readdirSync(`/proc/self/${name}`).length;
    const descriptors = count('fd');
    const { write, autoRouter, dir } = await startHarness();
    const threads = count('task');
    await write(
      range(300)
        .map((index) => `|router|event|connect|c${index}|\n`)
        .join(''),
    );
    expect(autoRouter.clients()).toHaveLength(300);
    expect(count('task')).toBeLessThanOrEqual(threads);
    await autoRouter.close();
    await waitUntil(() => expect(count('fd')).toBeLessThanOrEqual(descriptors + 2));
    expect(readdirSync(dir, { recursive: true })).toEqual(['.router']);
  });
});

describe('DISCONNECT', () => {
  test.each(['|router|event|DISCONNECT|oven|\n', '|oven|event|disconnect|me|\n'])(
    '%j ends the client immediately',
    async (text) => {
      const { write, hyperScript, path } = await startHarness();
      const host = hyperScript('host');
      await write(`|router|event|connect|oven|\n|oven|event|UNREAD|host|||`);
      await write(text);
      expect(existsSync(path('oven'))).toBe(false);
      await host.expect(formatNotice('host@nodea', 'oven'));
    },
  );

  test('a partially written message is completed, and later ones bounce', async () => {
    const { write, hyperScript } = await startHarness();
    const [host, oven] = [hyperScript('host'), hyperScript('oven')];
    for (const index of range(30)) await write(formatBulk('oven', index));
    await write('|router|event|DISCONNECT|oven|||');
    const bounced = parseTids(host.take());
    const delivered = range(30 - bounced.length);
    expect(bounced[0]).toBe(delivered.length);
    await waitUntil(() => expect(oven.peek()).toBe(delivered.map((index) => formatBulk('oven', index)).join('')));
  });
});

describe('a client that does not read', () => {
  test('blocks no other client, and later receives the messages that fit its queue', async () => {
    const { write, hyperScript, autoRouter } = await startHarness({ maxQueuedBytes: 100_000 });
    const [host, oven] = [hyperScript('host'), hyperScript('oven')];
    for (const index of range(60)) {
      await write(formatBulk('oven', index));
      await waitUntil(() => expect(autoRouter.stats().received).toBe(index + 1));
    }
    const bounced = parseTids(host.take());
    expect(bounced.length).toBeGreaterThan(10);
    expect(autoRouter.stats().undelivered.overflow).toBe(bounced.length);
    const kept = range(60 - bounced.length).map((index) => formatBulk('oven', index));
    await write('|oven|event|AFTER|host|||');
    await waitUntil(() => expect(oven.peek()).toBe(`${kept.join('')}|oven|event|AFTER|host|||`));
  });

  test('has its writer throttled only until another sender writes', async () => {
    const { write, hyperScript, autoRouter } = await startHarness({ maxQueuedBytes: 100_000 });
    const [host] = [hyperScript('host'), hyperScript('oven')];
    const pause = vi.spyOn(InputFifo.prototype, 'pause');
    onTestFinished(() => pause.mockRestore());
    const sendBurst = async (count: number, extra = '') => {
      for (const index of range(count)) {
        const { received } = autoRouter.stats();
        await write(formatBulk('oven', index) + extra);
        await waitUntil(() => expect(autoRouter.stats().received).toBeGreaterThan(received));
      }
    };
    while (pause.mock.calls.length < 2) await sendBurst(1);
    pause.mockClear();
    await sendBurst(20, '|host|event|MEANWHILE|kiln|||');
    expect(host.take().match(/MEANWHILE/g)).toHaveLength(20);
    expect(pause.mock.calls.length).toBeLessThan(5);
  });

  test('and then exits has each of its messages bounced once', async () => {
    const { write, hyperScript } = await startHarness();
    const [host, oven] = [hyperScript('host'), hyperScript('oven')];
    for (const index of range(40)) await write(formatBulk('oven', index));
    oven.close();
    await waitUntil(() => expect(parseTids(host.peek())).toEqual(range(40)));
  });

  test('and is restarted receives them in its new FIFO', async () => {
    const { write, hyperScript, path } = await startHarness();
    const old = hyperScript('oven');
    await write('|oven|event|ONE|host|||');
    old.close();
    rmSync(path('.router/oven'));
    const restarted = hyperScript('oven');
    await write('|oven|event|TWO|host|||');
    await restarted.expect('|oven|event|ONE|host||||oven|event|TWO|host|||');
  });
});

describe('names', () => {
  test('two that map to one FIFO never get each other’s messages', async () => {
    const { write, connect, hyperScript, errors } = await startHarness();
    const host = hyperScript('host');
    const owner = await connect('oven.one');
    await write('|oven_one|event|connect|host|\n|oven#one|event|connect|host|\n|oven_one|event|SECRET|host|\n');
    await write('|router|event|DISCONNECT|oven_one|\n|oven.one|event|MINE|host|\n');
    await owner.expect('|oven.one|event|MINE|host|||\n');
    await host.expect(['oven_one', 'oven#one', 'oven_one'].map((name) => formatNotice('host@nodea', name)).join(''));
    expect(errors[0]).toMatchObject({ code: 'ERR_AUTOROUTER', message: expect.stringContaining('oven.one') });
  });

  test('no name escapes the directory, follows a link or modifies a file', async () => {
    const outside = createTemporaryDirectory();
    const { write, path, autoRouter } = await startHarness({ dir: join(outside, 'fifo') });
    mkfifo(join(outside, 'pipe'));
    const pipe = new FifoReader(join(outside, 'pipe'));
    for (const directory of ['', '.router/']) {
      symlinkSync(join(outside, 'pipe'), path(`${directory}link`));
      symlinkSync(join(outside, 'absent'), path(`${directory}dangling`));
      writeFileSync(path(`${directory}notes`), 'keep');
    }
    for (const name of ['link', 'dangling', 'notes', '..', '../pipe', 'a/../../pipe', '.router', 'x#router', '']) {
      for (const end of ['|\n', '|||']) {
        await write(`|${name}|event|connect|me${end}|router|event|CONNECT|${name}${end}|${name}|event|X|me${end}`);
        await write(`|router|event|DISCONNECT|${name}${end}`);
      }
    }
    expect(autoRouter.clients()).toEqual([]);
    renameSync(path('.router'), path('moved'));
    symlinkSync(outside, path('.router'));
    await write('|pipe|event|X|me||||router|event|CONNECT|made|||');
    await autoRouter.close();
    expect(pipe.take()).toBe('');
    expect(readdirSync(outside).sort()).toEqual(['fifo', 'pipe']);
    expect(readdirSync(path('moved')).sort()).toEqual(['dangling', 'link', 'notes']);
    expect([readFileSync(path('notes'), 'utf8'), readFileSync(path('moved/notes'), 'utf8')]).toEqual(['keep', 'keep']);
  });

  test('a script that deleted its FIFO gets a new one', async () => {
    const { write, connect, path } = await startHarness();
    (await connect('oven')).close();
    rmSync(path('oven'));
    const oven = await connect('oven');
    await write('|oven|event|HELLO|host|\n');
    await oven.expect('|oven|event|HELLO|host|||\n');
  });

  test('beyond maxClients a CONNECT bounces', async () => {
    const { write, connect, path, errors } = await startHarness({ maxClients: 1 });
    const first = await connect('first');
    await write('|second|event|connect|first|\n');
    await first.expect(`${formatNotice('first@nodea', 'second')}\n`);
    expect(existsSync(path('second'))).toBe(false);
    expect(errors[0].limit).toBe('maxClients');
  });
});

describe('bad input', () => {
  test('a partial message is discarded, counted and reported', async () => {
    const { write, connect, autoRouter, errors } = await startHarness({ staleTimeout: 20 });
    const oven = await connect('oven');
    await write('|oven|event|HALF|host||K|v');
    await waitUntil(() => expect(autoRouter.stats().malformed).toEqual({ unterminated: 1 }));
    await write('|oven|event|WHOLE|host|\n');
    await oven.expect('|oven|event|WHOLE|host|||\n');
    expect(errors.map(({ code, problem }) => [code, problem])).toEqual([['ERR_MALFORMED_MESSAGE', 'unterminated']]);
  });

  test('a message that is truncated at any offset never loses the next one', async () => {
    const { write, connect, autoRouter, router, path } = await startHarness();
    const [oven, kiln] = [await connect('oven'), await connect('kiln')];
    const complete = '|kiln|event|HALF|me|t1||K|v|w||L|';
    for (let size = 2; size <= complete.length; size++) {
      const half = complete.slice(0, size);
      await write(`${half}|oven|event|GOOD|host||K|v|||${half}|router|event|PUBLISH|me||TOPIC|t||JSON|${size}|\n`);
      await write(`${half}|new${size}|event|connect|me|\n`);
      expect([oven.take(), router.read('t').value], half).toEqual(['|oven|event|GOOD|host||K|v|||\n', size]);
      expect(existsSync(path(`new${size}`)), half).toBe(true);
    }
    // Two closing bars and the next message's first do end a message.
    expect(kiln.take()).toBe(
      `${'|kiln|event|HALF|me|t1|||\n'.repeat(3)}${'|kiln|event|HALF|me|t1||K|v|w|||\n'.repeat(3)}`,
    );
    expect(autoRouter.stats().malformed).toEqual({ unterminated: (complete.length - 3) * 3 });
  });

  test.each([
    '|oven|event|LOG|host||TYPE|event|alarm|high|||',
    '|oven|event|LOG|host||K|ann@example.com|reply|a|b|||',
    '|oven|event|LOG|host||K|router|\\145vent|DISCONNECT|oven|||',
    '|oven|event|LOG|host|0badcafe|20270102:101500||K|router|event|DISCONNECT|oven|||',
  ])('the values of %j are not parsed as a header', async (text) => {
    const { write, connect } = await startHarness();
    const oven = await connect('oven');
    await write(text);
    await oven.expect(`${text}\n`);
  });

  test('a mutated message is routed, replied to or counted, and the next one arrives', async () => {
    const { write, connect, errors } = await startHarness();
    const oven = await connect('oven');
    const valid = fc.constantFrom(
      '|a1#kiln/bay@nodea|query|SET|me|t1|20270102:101500||K|a\\174b||L|||',
      '|router|query|PUBLISH|me|t1||TOPIC|a.b||JSON|{"a":1}|\n',
      '|router|event|SUBSCRIBE|me||TOPIC|[a>>b]||REPLAY|\n',
      '|router|query|PUBLISH|me||TOPIC|x||BYTES|\\xff|\\u00e9|\n',
    );
    const edit = fc.tuple(fc.nat(70), fc.nat(4), fc.constantFrom('', ...'|\n\r\0\\#/@.[\xff', '||', 'x'.repeat(600)));
    await fc.assert(
      fc.property(valid, fc.array(edit, { minLength: 1, maxLength: 4 }), async (text, edits) => {
        const mutated = edits.reduce(
          (current, [index, deleteCount, insertion]) =>
            current.slice(0, index) + insertion + current.slice(index + deleteCount),
          text,
        );
        await write(`${mutated}\n|oven|event|GOOD|host|||`);
        expect(oven.take()).toBe('|oven|event|GOOD|host|||\n');
        expect(errors.filter((error) => !(error instanceof HotrailError))).toEqual([]);
      }),
      { numRuns: 500 },
    );
  });

  test('a burst is fully counted and its reports are rate-limited, with control characters escaped', async () => {
    const { write, autoRouter, errors } = await startHarness();
    await write('|oven|\x1b[2J|X|host|\n'.repeat(1000));
    await autoRouter.close();
    expect(autoRouter.stats().malformed).toEqual({ bad_mode: 1000 });
    expect(errors.length).toBeLessThan(100);
    expect(errors[0].message).toContain('\\x1B[2J');
    expect(errors.at(-1).message).toMatch(/^\d+ more errors/);
  });

  test('an undeliverable bounce is reported', async () => {
    const { write, errors } = await startHarness();
    await write('|ghost|event|X|nobody|\n');
    expect(errors).toMatchObject([{ code: 'ERR_UNDELIVERABLE', reason: 'noTarget' }]);
  });
});

describe('the directory', () => {
  test.each([
    [{}, ['700', '700', '600']],
    [{ mode: 0o666 }, ['755', '1777', '666']],
    [{ group: process.getgid() }, ['750', '1770', '660']],
  ])('with %j has the modes %j', async (options, [root, clients, fifo]) => {
    const { dir, path, connect } = await startHarness({
      dir: join(createTemporaryDirectory(), 'New Directory'),
      ...options,
    });
    await connect('oven');
    expect([dir, path('.router'), path('router'), path('oven')].map(getMode)).toEqual([root, clients, fifo, fifo]);
  });

  test('is private again when a router starts without a group', async () => {
    const { dir, autoRouter, path } = await startHarness({ mode: 0o666 });
    await autoRouter.close();
    await startHarness({ dir });
    expect([path('.router'), path('router')].map(getMode)).toEqual(['755', '600']);
  });

  test('has one router, however many start at once', async () => {
    const dir = createTemporaryDirectory();
    const outcomes = await Promise.allSettled(range(4).map(() => startHarness({ dir })));
    const rejections = outcomes.filter(({ status }) => status === 'rejected').map(({ reason }: any) => reason.code);
    expect(rejections).toEqual(Array(3).fill('ERR_AUTOROUTER'));
    const { value: winner }: any = outcomes.find(({ status }) => status === 'fulfilled');
    await winner.connect('oven');
    rmSync(winner.path('router'));
    await expect(startHarness({ dir })).rejects.toMatchObject({ code: 'ERR_AUTOROUTER' });
  });

  test('is rejected if the FIFO path is occupied, and is unlocked afterwards', async () => {
    const dir = createTemporaryDirectory();
    mkdirSync(join(dir, 'router'));
    await expect(startHarness({ dir })).rejects.toMatchObject({ code: 'ERR_AUTOROUTER' });
    rmSync(join(dir, 'router'), { recursive: true });
    expect((await startHarness({ dir })).autoRouter.dir).toBe(dir);
  });

  test('archives the file that a script wrote while no router was running', async () => {
    const dir = createTemporaryDirectory();
    writeFileSync(join(dir, 'router'), 'notes');
    await expect(startHarness({ dir })).rejects.toMatchObject({ code: 'ERR_AUTOROUTER' });
    writeFileSync(join(dir, 'router'), '|oven|event|EARLY|me|\n');
    const { connect, errors } = await startHarness({ dir });
    await connect('oven');
    expect(readFileSync(errors[0].message.split('see ')[1], 'utf8')).toBe('|oven|event|EARLY|me|\n');
  });

  test('closing routes what was already written', async () => {
    const { dir, router, connect } = await startHarness();
    const oven = await connect('oven');
    writeToRouter(dir, '|oven|event|LAST|host|\n');
    await router.close();
    await oven.expect('|oven|event|LAST|host|||\n|oven|event|ABORT|router|{TID}|{NOW}|||\n');
  });
});

test.each([
  { dir: '' },
  { idle: 5 },
  { mode: 660 },
  { group: 'no such group' },
  { node: 'a|b' },
  { listen: '7001' },
  { peers: ['fab2'] },
  { maxMessageBytes: 10 },
])('the options %j are rejected', async (options: any) => {
  const message = expect.stringContaining(Object.keys(options)[0]);
  const starting = startAutoRouter(createRouter(), { dir: createTemporaryDirectory(), ...options });
  await expect(starting).rejects.toMatchObject({ code: 'ERR_ARGUMENT', message });
});

import { once } from 'node:events';
import { createServer } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { freeTcpPort } from '../../bench/harness/brokers.ts';
import { collectMessages, createTestRouter, describeBroker, TRANSPORTS, waitForDelivery } from '../cluster/support.js';
import { range } from '../gateway/harness.js';
import { waitUntil } from '../support/wait-until.js';
import { parseJsonLines, startCli } from './command.js';
import { runOnTerminal } from './traffic.js';

function createCommands(url: string) {
  const start = (...args: string[]) => startCli(args, { env: { ...process.env, HOTRAIL_TRANSPORT: url } });
  return {
    start,
    run: (...args: string[]) => start(...args).exited,
    runWithInput(input: string, ...args: string[]) {
      const { child, exited } = start(...args);
      child.stdin.end(input);
      return exited;
    },
    async startSubscriber(...args: string[]) {
      const run = start('sub', ...args);
      await waitUntil(() => expect(run.output.stderr).toContain('Subscribed'));
      return run;
    },
  };
}

for (const [name, transport] of Object.entries(TRANSPORTS)) {
  describeBroker(name, `over ${name}`, (broker) => {
    test('sub prints retained values, then the messages of pub, once each and in order', async () => {
      const { startSubscriber, runWithInput } = createCommands(broker().url);
      const router = createTestRouter({ transport: transport(broker().url), topics: { 'a.old': {} } });
      router.publish('a.old', 'kept');
      await waitForDelivery(router, createTestRouter({ transport: transport(broker().url) }));
      const { output, exited } = await startSubscriber('a.*', 'a.?', '--count', '5001');
      await waitUntil(() => expect(output.stdout).toContain('kept'));
      expect(await runWithInput(range(5000).join('\n'), 'pub', 'a.b', '-H', 'from=a=b')).toMatchObject({
        status: 0,
        stderr: '',
      });
      const { status, stdout } = await exited;
      const [first, ...live] = parseJsonLines(stdout);
      expect([status, first, live[0].headers]).toMatchObject([0, { value: 'kept', retained: true }, { from: 'a=b' }]);
      expect(live.map(({ value }) => value)).toEqual(range(5000));
    });

    test("request prints the reply, and fails with the handler's error", async () => {
      const { run } = createCommands(broker().url);
      const router = createTestRouter({ transport: transport(broker().url) });
      await router.handle('double', (n) => {
        if (typeof n !== 'number') throw Object.assign(new Error('not a \x1b[2Jnumber'), { code: 'BAD' });
        return { twice: 2 * n };
      }).ready;
      expect(await run('request', 'double', '21')).toEqual({ status: 0, stdout: '{"twice":42}\n', stderr: '' });
      const stderr = 'error: The handler failed with BAD: not a \\u001b[2Jnumber\n';
      expect(await run('request', 'double', 'x')).toEqual({ status: 1, stdout: '', stderr });
    });

    test('an unreachable broker is an error that omits the password', async () => {
      const { status, stderr } = await createCommands(`${name}://me:sesame@127.0.0.1:${await freeTcpPort()}`).run(
        'pub',
        'a',
        '1',
      );
      expect([status, stderr]).toEqual([1, expect.stringMatching(/^error: .*refused.*\n$/i)]);
      expect(stderr).not.toContain('sesame');
    });
  });
}

describeBroker('redis', 'input, output and failures', (broker) => {
  const createNode = (options = {}) => createTestRouter({ transport: TRANSPORTS.redis(broker().url), ...options });

  test('pub reads values as JSON or text, and whole messages, and skips an invalid line', async () => {
    const { run, runWithInput } = createCommands(broker().url);
    const { messages, values } = await collectMessages(createNode(), 'v.*');
    await run('pub', 'v', 'two words');
    await run('pub', 'v', '9007199254740993');
    await runWithInput('\ufeff  {é\r\n\r\n12\r\n', 'pub', 'v', '--text');
    const lines = [
      '\ufeff{"topic":"v.x","value":[1],"timestamp":5,"type":"T"}',
      '',
      '{',
      '{"value":1}',
      '{"topic":"v","value":null}',
    ];
    const { status, stderr } = await runWithInput(lines.join('\r\n'), 'pub');
    expect([status, stderr]).toEqual([
      1,
      expect.stringMatching(/^error: Line 3: .*JSON.*\nerror: Line 4: .*topic.*\n$/),
    ]);
    await waitUntil(() => expect(values()).toEqual(['two words', 2n ** 53n + 1n, '  {é', '12', [1], null]));
    expect(messages[4]).toMatchObject({ topic: 'v.x', timestamp: 5, type: 'T' });
  });

  test('request can gather, broadcast and send, and fails if no node replies', async () => {
    const { run } = createCommands(broker().url);
    const jobs = [];
    await createNode({ nodeId: 'one' }).handle('who', () => null).ready;
    await createNode({ nodeId: 'two' }).handle('who', () => 2).ready;
    await createNode().handle('jobs', (value) => void jobs.push(value)).ready;
    const [gathered, first, sent, withoutReply] = await Promise.all([
      run('request', 'who', '--gather', '--timeout', '2s'),
      run('request', 'who', '--broadcast'),
      run('request', 'jobs', 'hello', '--send'),
      run('request', 'nobody', '--gather'),
    ]);
    expect(parseJsonLines(gathered.stdout)).toContainEqual({ source: 'two', value: 2 });
    expect([gathered.status, first.stdout, sent.status, withoutReply.status]).toEqual([0, '2\n', 0, 1]);
    await waitUntil(() => expect(jobs).toEqual(['hello']));
  });

  test('sub escapes control characters on a terminal, and exits with 0 on SIGINT or a closed pipe', async () => {
    const { startSubscriber } = createCommands(broker().url);
    const router = createNode({ topics: { '*': {} } });
    router.publish('t.\x1b[2J', '\x9b');
    await waitForDelivery(router, createNode());
    const shown = await runOnTerminal(['sub', 't.?', '-n', '1', '-t', broker().url]);
    expect(shown).toContain('t.\\u001b[2J "\\u009b" (retained)');
    const [interrupted, piped] = await Promise.all([startSubscriber('q'), startSubscriber('q')]);
    interrupted.child.kill('SIGINT');
    piped.child.stdout.destroy();
    router.publish('q', 1);
    for (const { exited } of [interrupted, piped])
      expect(await exited).toMatchObject({ status: 0, stderr: 'Subscribed to q\n' });
  });

  test('sub counts the messages that it drops for a stalled reader', async () => {
    const { child, output, exited } = await createCommands(broker().url).startSubscriber('big');
    child.stdout.pause();
    const router = createNode();
    let sent = 0;
    for (; !output.stderr.includes('Dropping') && sent < 2000; sent++) {
      router.publish('big', 'x'.repeat(200_000));
      await router.flush();
      await new Promise((resolve) => setTimeout(resolve, 5));
    }
    child.kill('SIGTERM');
    child.stdout.resume();
    const { status, stdout, stderr } = await exited;
    const dropped = Number(/Dropped (\d+)/.exec(stderr)?.[1]);
    expect([status, dropped > 0]).toEqual([1, true]);
    expect(parseJsonLines(stdout).length + dropped).toBeLessThanOrEqual(sent);
  });

  test('sub resumes after a disconnection, and reports it', async () => {
    const { child, output, exited } = await createCommands(broker().url).startSubscriber('r');
    await broker().stop();
    await broker().start();
    const router = createNode();
    await waitUntil(() => {
      router.publish('r', 'again');
      expect(output.stdout).toContain('again');
    });
    child.kill('SIGTERM');
    expect(await exited).toMatchObject({ status: 1, stderr: expect.stringContaining('error: ') });
  });
});

test('sub fails if --duration expires before it connects', async () => {
  const unresponsiveServer = createServer((socket) => socket.on('error', () => {}).resume());
  await once(unresponsiveServer.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void unresponsiveServer.close());
  const { run } = createCommands(`redis://127.0.0.1:${unresponsiveServer.address().port}`);
  expect(await run('sub', 'a', '--duration', '1s')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('--duration'),
  });
});

describe('a usage error', () => {
  test.each([
    [['pub', 'a', '1'], /--transport/],
    [['pub', 'a', '1', '-t', 'me:sesame@host'], /must start with redis(?!.*sesame)/],
    [['pub', 'a', '{n: 1}', '-t', 'x'], /JSON.*--text/],
    [['sub', '[a>]', '-t', 'x'], /\[a>]/],
  ])('%j exits with 2', async (args, message) => {
    expect(await startCli(args).exited).toMatchObject({ status: 2, stderr: expect.stringMatching(message) });
  });
});

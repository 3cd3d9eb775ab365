import { appendFileSync, closeSync, constants, openSync, readSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { range } from '../support/range.js';
import { waitUntil } from '../support/wait-until.js';
import { formatNotice, mkfifo, runShell, startHarness, waitForTicks } from './support.js';

/** Models HyperScript 3.9: it splits one read of 5,120 bytes into a ring of 64 slots, and then handles the ring. */
class HyperScriptClient {
  readonly received: string[] = [];
  private readonly fd: number;
  private tail = '';
  private isOpen = true;

  constructor(path: string) {
    mkfifo(path);
    this.fd = openSync(path, constants.O_RDWR | constants.O_NONBLOCK);
    onTestFinished(() => this.close());
  }

  /** Returns false if the FIFO is empty. */
  readOnce(byteCount = 5120) {
    const buffer = Buffer.alloc(byteCount);
    try {
      this.tail += buffer.toString('latin1', 0, readSync(this.fd, buffer));
    } catch (error) {
      if (error.code !== 'EAGAIN') throw error;
      return false;
    }
    const frames = this.tail.split('|||');
    this.tail = frames.pop();
    this.received.push(...frames.slice(-64).map((frame) => `${frame.slice(frame.indexOf('|'))}|||`));
    return true;
  }

  async receive(count: number) {
    await waitUntil(() => {
      while (this.readOnce());
      expect(this.received).toHaveLength(count);
    });
    return this.received;
  }

  close() {
    if (this.isOpen) closeSync(this.fd);
    this.isOpen = false;
  }
}

test.each(['oven', 'ov*'])('a burst of short messages to %s arrives complete', async (target) => {
  const { dir, path, write } = await startHarness();
  const oven = new HyperScriptClient(path('.router/oven'));
  await write('|router|event|CONNECT|oven|||');
  await runShell(dir, `seq 0 1999 | sed 's/.*/|${target}|event|N|h|&|/' > "$AUTOFIFO/router"`);
  expect(await oven.receive(2000)).toEqual(range(2000).map((index) => `|oven|event|N|h|${index}|||`));
});

test('a burst of publications of mixed sizes arrives complete', async () => {
  const { router, path, write } = await startHarness();
  const oven = new HyperScriptClient(path('.router/oven'));
  await write('|router|event|SUBSCRIBE|oven||TOPIC|t|||');
  const values = range(4000).map((index) => `v${'x'.repeat(index / 80)}`);
  for (const value of values) router.publish('t', value);
  expect(await oven.receive(4000)).toEqual(
    values.map((value) => `|oven|event|PUBLISH|router||TOPIC|t||VALUE|${value}|||`),
  );
});

test.each(['TERM', 'INT', 'HUP', 'ALRM', 'PIPE', 'MBX', 'IO'])(
  'an unread SIG%s frame is not a loss',
  async (signal) => {
    const { autoRouter, path, write, errors } = await startHarness();
    const oven = new HyperScriptClient(path('.router/oven'));
    await write('|oven|event|ONE|host|||');
    // The read ends inside the padding.
    oven.readOnce(30);
    appendFileSync(path('.router/oven'), `|SIG${signal}|||`);
    oven.close();
    await write('|router|event|DISCONNECT|oven|||');
    expect([errors, autoRouter.clients(), autoRouter.stats().undelivered.unread]).toEqual([[], [], 0]);
  },
);

test('unread messages around a signal frame bounce once each', async () => {
  const { autoRouter, path, write, hyperScript, errors } = await startHarness();
  const [host, oven] = [hyperScript('host'), new HyperScriptClient(path('.router/oven'))];
  await write('|oven|event|READ|host||||oven|event|ONE|host|||');
  oven.readOnce(30);
  appendFileSync(path('.router/oven'), '|SIGTERM|||');
  await write('|oven|event|TWO|host||WHY|SIGTERM|||');
  oven.close();
  await write('|router|event|DISCONNECT|oven|||');
  await waitForTicks();
  await host.expect(formatNotice('host@nodea', 'oven').repeat(2));
  expect([errors, autoRouter.stats().undelivered.unread]).toEqual([[], 2]);
});

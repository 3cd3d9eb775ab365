import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { openSender } from './support.js';

/** Sends `datagrams` to a running example, stops it, and returns the messages and errors that it printed. */
async function runExample(name, datagrams) {
  const child = spawn(process.execPath, [`examples/${name}.ts`, '0']);
  onTestFinished(() => void child.kill('SIGKILL'));
  const stderr = text(child.stderr);
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const port = Number((await lines.next()).value.split(':').at(-1));
  await (await openSender({ ip: '127.0.0.1', port })).send(...datagrams);
  child.kill('SIGTERM');
  const entries = (await Array.fromAsync(lines)).map((line) => line.split(/ (.*)/s));
  return { messages: entries.map(([topic, json]) => [topic, JSON.parse(json)]), stderr: await stderr };
}

test('statsd', async () => {
  const { messages, stderr } = await runExample('statsd', [
    'page.views:1|c\n',
    'queue:-3|g\nlatency:2.5|ms|@0.1|#region:eu,canary\nusers:ann|s',
    'valid:1|c\ninvalid:x|c',
  ]);
  const defaults = { sampleRate: 1, isDelta: false, tags: [] };
  expect(messages).toEqual([
    ['statsd.counter.page.views', { ...defaults, value: 1 }],
    ['statsd.gauge.queue', { ...defaults, value: -3, isDelta: true }],
    ['statsd.timer.latency', { ...defaults, value: 2.5, sampleRate: 0.1, tags: ['region:eu', 'canary'] }],
    ['statsd.set.users', { ...defaults, value: 'ann' }],
  ]);
  expect(stderr).toContain('ERR_MALFORMED_DATAGRAM');
});

test('syslog', async () => {
  const { messages, stderr } = await runExample('syslog', [
    '<163>1 2026-03-01T10:00:00Z web1 shop 42 - [order id="a\\]b"] \ufeffpayment failed\n',
    '<38>Mar  1 10:00:00 web2 sshd[7]: session opened',
    '<13>no header',
    '<192>out of range',
  ]);
  const senderIp = '127.0.0.1';
  const header = { time: '2026-03-01T10:00:00Z', host: 'web1', app: 'shop', processId: '42' };
  expect(messages).toEqual([
    ['syslog.local4.err', { senderIp, ...header, structuredData: '[order id="a\\]b"]', text: 'payment failed' }],
    [
      'syslog.auth.info',
      { senderIp, time: 'Mar  1 10:00:00', host: 'web2', app: 'sshd', processId: '7', text: 'session opened' },
    ],
    ['syslog.user.notice', { senderIp, text: 'no header' }],
  ]);
  expect(stderr).toContain('ERR_MALFORMED_DATAGRAM');
});

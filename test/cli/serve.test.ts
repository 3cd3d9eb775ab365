import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { lwes } from 'hotrail';
import { describe, expect, test } from 'vitest';
import {
  connect,
  createTemporaryDirectory,
  findFreeUdpPort,
  getRejection,
  makeCertificate,
  openEmitter,
  range,
  waitUntil,
} from '../gateway/harness.js';
import { parseJsonLines, startCli, startServe } from './command.js';

describe('hotrail serve', () => {
  test('-h shows the flags and examples', async () => {
    const { status, stdout } = await startCli(['serve', '-h']).exited;
    expect(status).toBe(0);
    for (const text of ['-p, --port', '-e, --emit', '-l, --log-level', '-m, --log-mbs', 'Examples:']) {
      expect(stdout).toContain(text);
    }
  });

  test.each([
    ['--prot 1', /unknown option.*--port/s],
    ['-p eighty', /--port.*integer/],
    ['-l loud', /--log-level.*trace, debug/],
    ['-e 9191', /--emit.*127\.0\.0\.1:9191/],
    ['-p 0 --host 0.0.0.0', /--token.*--no-auth/],
    ['-p 0 --tls-cert package.json', /--tls-key is missing/],
    ['-p 0 --tls-cert absent.pem --tls-key absent.pem', /--tls-cert cannot be read/],
    ['-p 0 --log-file absent/directory/x.log', /--log-file/],
  ])('%s exits with 2 and prints the reason', async (args, message) => {
    const { status, stderr } = await startCli(['serve', ...args.split(' ')]).exited;
    expect([status, stderr]).toEqual([2, expect.stringMatching(message)]);
    expect(stderr).not.toContain('    at ');
  });

  test('exits with 1 when its port is in use', async () => {
    const { url } = await startServe(['-p', '0']);
    const { status, stderr } = await startCli(['serve', '-p', new URL(url).port]).exited;
    expect([status, stderr]).toEqual([1, expect.stringContaining('EADDRINUSE')]);
  });

  test('serves TLS with a token from the environment, logs no secret, and drains on SIGTERM', async () => {
    const { cert, key } = makeCertificate();
    const cwd = createTemporaryDirectory();
    const channel = { ip: '127.0.0.1', port: await findFreeUdpPort() };
    const { url, child, output, exited } = await startServe(
      ['-p', '0', '-l', 'TRACE', '--tls-cert', cert, '--tls-key', key, '--allow-channel', `loopback:${channel.port}`],
      { cwd, env: { ...process.env, HOTRAIL_TOKEN: 'sesame' } },
    );
    const ca = readFileSync(cert);
    expect((await getRejection(`${url}?token=sesame2`, { ca })).status).toBe(401);
    const [partial, unbatched] = await Promise.all(range(2).map(() => connect(`${url}?token=sesame`, { ca })));
    partial.configure({ ...channel, requests: { E: ['n'] } });
    unbatched.configure({ ...channel, requests: { E: ['n'] }, batchSize: 1 });
    await waitUntil(() => expect(output.stdout.match(/Client subscribed/g)).toHaveLength(2));
    await (await openEmitter()).send(lwes.encode('E', { n: 7 }), channel);
    await unbatched.received(1);
    child.kill('SIGTERM');
    expect([(await partial.closed).code, partial.values('n')]).toEqual([1001, [7]]);
    const { status, stdout, stderr } = await exited;
    expect(status).toBe(0);
    expect(parseJsonLines(stdout).at(-1)).toMatchObject({
      msg: 'Stopped',
      doors: { gateway: { sent: 2, refused: { token: 1 } } },
    });
    expect(stdout + stderr).not.toContain('sesame');
    expect(readdirSync(cwd)).toEqual([]);
  });

  test('-m logs to lwesws.log and rotates it; repeated lines are suppressed', async () => {
    const cwd = createTemporaryDirectory();
    const file = join(cwd, 'lwesws.log');
    writeFileSync(file, Buffer.alloc(2 ** 20 - 10, '\n'));
    const { url, output } = await startServe(['-p', '0', '-m', '1'], { cwd });
    await Promise.all(range(200).map(() => getRejection(url, { origin: 'https://other.example' })));
    await waitUntil(() => {
      const lines = parseJsonLines(output.stdout);
      expect(lines.reduce((sum, line) => sum + (line.suppressed ?? 1), 0)).toBe(200);
      expect(lines.length).toBeLessThan(200);
      expect(readFileSync(file, 'utf8')).toBe(output.stdout);
    });
    expect(parseJsonLines(output.stdout)[0]).toMatchObject({
      level: 'warn',
      detail: expect.stringMatching('--allow-origin'),
    });
    expect(statSync(`${file}.1`).size).toBe(2 ** 20 - 10);
  });

  test('keeps serving after its standard output is closed', async () => {
    const { url, child, exited } = await startServe(['-p', '0', '-l', 'info']);
    child.stdout.destroy();
    for (const _ of range(3)) await (await connect(url)).roundTrip();
    child.kill('SIGINT');
    expect((await exited).status).toBe(0);
  });
});

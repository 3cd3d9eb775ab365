import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const UNSHARE = process.getuid?.() === 0 ? '-n' : '-rn';
const MULTICAST_ON_LOOPBACK = 'ip link set lo up multicast on && ip route add 224.0.0.0/4 dev lo';
const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin:/sbin`, IN_TEST_NAMESPACE: '1' };

const canCreateNamespace = spawnSync('unshare', [UNSHARE, 'sh', '-c', MULTICAST_ON_LOOPBACK], { env }).status === 0;

/**
 * Runs a command in a new network namespace, whose only interface is a loopback that carries multicast.
 * `setup` is a shell command that runs there first, to add interfaces or set sysctls.
 */
async function runInNamespace(command: string[], setup = 'true') {
  const script = `${MULTICAST_ON_LOOPBACK} && ${setup} && exec "$@"`;
  const child = spawn('unshare', [UNSHARE, 'sh', '-c', script, 'sh', ...command], { cwd: ROOT, env, timeout: 110_000 });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  const [status] = await once(child, 'close');
  return { status, ...output };
}

/**
 * Wraps all the tests of a file: `describeInNamespace(import.meta.url, 'multicast', () => { test(…) })`.
 * Outside a namespace it is one test, which runs the file again inside one. There every port is free.
 */
export function describeInNamespace(fileUrl: string, title: string, define: () => void, setup?: string): void {
  if (process.env.IN_TEST_NAMESPACE) {
    describe(title, define);
    return;
  }
  test.skipIf(!canCreateNamespace)(`${title}, in a network namespace`, { timeout: 120_000 }, async () => {
    const vitest = ['node_modules/vitest/vitest.mjs', 'run', '--project', process.env.HOTRAIL_ENGINE];
    const { status, stdout, stderr } = await runInNamespace(
      [process.execPath, ...vitest, fileURLToPath(fileUrl)],
      setup,
    );
    expect(status, stdout + stderr).toBe(0);
  });
}

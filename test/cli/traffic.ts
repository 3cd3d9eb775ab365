import { execFile } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished } from 'vitest';
import { createTemporaryDirectory } from '../support/directory.js';
import { waitUntil } from '../support/wait-until.js';
import { startCli } from './command.js';

export function writeTemporaryFile(name: string, content: string | Buffer): string {
  const path = join(createTemporaryDirectory(), name);
  writeFileSync(path, content);
  return path;
}

/** Opens a loopback socket that collects the datagrams that it receives. */
export async function openSocket() {
  const socket = createSocket({ type: 'udp4', recvBufferSize: 2 ** 22 });
  const datagrams: Buffer[] = [];
  socket.on('message', (datagram) => datagrams.push(datagram));
  await once(socket.bind(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void socket.close());
  const { port } = socket.address();
  return {
    port,
    address: `127.0.0.1:${port}`,
    datagrams,
    waitForDatagrams: (count: number) => waitUntil(() => expect(datagrams.length).toBeGreaterThanOrEqual(count)),
    async send(destinationPort: number, datagramsToSend: Buffer[]) {
      for (const datagram of datagramsToSend)
        await new Promise((resolve) => socket.send(datagram, destinationPort, '127.0.0.1', resolve));
    },
  };
}

/** Starts a command that listens, and waits for the port that it prints. */
export async function startListener(args: string[], options = {}) {
  const run = startCli(args, options);
  await waitUntil(() => expect(run.output.stderr).toMatch(/Listening on \S+\n/));
  return { ...run, port: Number(/Listening on \S+:(\d+)/.exec(run.output.stderr)[1]) };
}

/** Runs the CLI on a pseudo-terminal and returns its output. `args` are not shell-quoted. */
export async function runOnTerminal(args: string[]): Promise<string> {
  const command = [`'${process.execPath}'`, 'dist/cli/main.js', ...args].join(' ');
  const { stdout } = await promisify(execFile)('script', ['--quiet', '--return', '--command', command, '/dev/null']);
  return stdout.replaceAll('\r\n', '\n').replaceAll('\r\x1b[K', '');
}

import { expect, test } from 'vitest';
import { openEmitter } from '../lwes-adapter/support.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { parseJsonLines, startServe } from './command.js';

async function startOnPorts([gatewayPort, udpPort, nodePort]: number[]) {
  const server = await startServe([
    ...`--reuse-port -l info -p ${gatewayPort} --listen 127.0.0.1:${udpPort}`.split(' '),
    ...['--fifo', createTemporaryDirectory(), '--node-listen', `127.0.0.1:${nodePort}`],
  ]);
  const findPort = (label) => Number(new RegExp(`${label}127\\.0\\.0\\.1:(\\d+)`).exec(server.output.stderr)[1]);
  return { ...server, ports: ['ws://', 'udp://', 'listening on '].map(findPort) };
}

test('with --reuse-port, a new server takes over every port from a running one', async () => {
  const oldServer = await startOnPorts([0, 0, 0]);
  const newServer = await startOnPorts(oldServer.ports);
  expect(newServer.ports).toEqual(oldServer.ports);
  oldServer.child.kill('SIGTERM');
  expect((await oldServer.exited).status).toBe(0);

  const [gatewayPort, udpPort] = newServer.ports;
  expect((await fetch(`http://127.0.0.1:${gatewayPort}/healthz`)).status).toBe(200);
  const emitter = await openEmitter({ ip: '127.0.0.1', port: udpPort });
  emitter.emit('Ad::Click');
  await emitter.flush();
  newServer.child.kill('SIGTERM');
  expect(parseJsonLines((await newServer.exited).stdout).at(-1).doors.lwes.events).toBe(1);
});

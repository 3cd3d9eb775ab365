import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { onTestFinished } from 'vitest';
import { startBroker } from '../../bench/harness/brokers.ts';

/** Starts a broker that stops with its test. */
export async function startTestBroker(name, config?: string) {
  const broker = await startBroker(name, config);
  onTestFinished(() => broker.stop());
  return broker;
}

/**
 * Starts a loopback TCP proxy that stops with its test. For each connection, it connects to `getUpstreamPort()` and
 * calls `forward` once for each direction. If the port is undefined, it closes the connection instead.
 */
export async function startTcpProxy(
  getUpstreamPort: () => number | undefined,
  forward: (source: Socket, destination: Socket, direction: 'up' | 'down') => void,
) {
  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true }, (client) => {
    const port = getUpstreamPort();
    if (port === undefined) return void client.destroy();
    const upstream = connect({ port, host: '127.0.0.1', noDelay: true });
    for (const socket of [client, upstream]) sockets.add(socket.on('error', () => {}));
    forward(client, upstream, 'up');
    forward(upstream, client, 'down');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const closeConnections = () => {
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(() => {
    server.close();
    closeConnections();
  });
  return { port: (server.address() as AddressInfo).port, closeConnections };
}

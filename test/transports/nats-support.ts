import { readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { connect as connectNats } from '@nats-io/transport-node';
import { natsTransport } from 'hotrail/nats';
import { onTestFinished } from 'vitest';
import { freeTcpPort } from '../../bench/harness/brokers.ts';
import { createTestRouter } from '../cluster/support.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { waitForStatus } from '../support/router.js';
import { startTcpProxy, startTestBroker } from '../support/servers.js';
import { waitUntil } from '../support/wait-until.js';

export { waitForStatus };

export const createNode = (source, transportOptions = {}, routerOptions = {}) =>
  createTestRouter({ transport: natsTransport(source, transportOptions), ...routerOptions });

export const getStats = (router) => router.stats().network;

export async function connectNode(source, transportOptions = {}, routerOptions = {}) {
  const router = createNode(source, transportOptions, routerOptions);
  await waitForStatus(router);
  return router;
}

export async function openConnection(servers, options = {}) {
  const connection = await connectNats({ servers, ...options });
  onTestFinished(() => connection.close());
  return connection;
}

/** Starts a server for one test. `configure` replaces its configuration, and `reload` also applies it at once. */
export async function startServer(config = '') {
  const directory = createTemporaryDirectory();
  const configure = (text) => writeFileSync(join(directory, 'config'), `${text}\n`);
  configure(config);
  const pidPath = join(directory, 'pid');
  // An include path is relative to the server's own temporary directory.
  const server = await startTestBroker('nats', `pid_file: "${pidPath}"\ninclude "../${basename(directory)}/config"`);
  const reload = (text) => {
    configure(text);
    process.kill(Number(readFileSync(pidPath, 'utf8')), 'SIGHUP');
  };
  return Object.assign(server, { configure, reload });
}

/** Starts a loopback proxy to `port` that delays each direction by `delayMs`. Returns its port. */
async function startDelayingProxy(port, delayMs) {
  const proxy = await startTcpProxy(
    () => port,
    (source, destination) => {
      source.on('data', (bytes) => setTimeout(() => destination.write(bytes), delayMs));
      source.on('close', () => destination.destroy());
    },
  );
  return proxy.port;
}

/** Starts two clustered servers whose route has a one-way delay of `delayMs`, and waits until the route is up. */
export async function startCluster(delayMs, config = '', connectionOptions = {}) {
  const routePort = await freeTcpPort();
  const first = await startServer(`${config}\ncluster { name: test, listen: "127.0.0.1:${routePort}" }`);
  const route = `nats://127.0.0.1:${await startDelayingProxy(routePort, delayMs)}`;
  const second = await startServer(`${config}\ncluster { name: test, listen: "127.0.0.1:-1", routes: ["${route}"] }`);
  const responder = await connectNats({ servers: first.url, ...connectionOptions });
  const requester = await connectNats({ servers: second.url, ...connectionOptions });
  responder.subscribe('hotrail.res.route', { callback: (_, message) => void message.respond() });
  await waitUntil(() => requester.request('hotrail.res.route'));
  await Promise.all([responder.close(), requester.close()]);
  return [first, second];
}

import { execFileSync } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { join } from 'node:path';
import { createRouter, lwes } from 'hotrail';
import { startGateway } from 'hotrail/gateway';
import { expect, onTestFinished } from 'vitest';
import { WebSocket } from 'ws';
import { findFreeUdpPort } from '../../bench/load/free-port.ts';
import { createTemporaryDirectory } from '../support/directory.js';
import { range } from '../support/range.js';
import { waitUntil } from '../support/wait-until.js';

export const JAVA_PATH = '/websocket/lwes';

export { createTemporaryDirectory, findFreeUdpPort, range, waitUntil };

/** The paths of a new self-signed certificate for 127.0.0.1, and of its key. */
export function makeCertificate() {
  const directory = createTemporaryDirectory();
  const [cert, key] = [join(directory, 'cert.pem'), join(directory, 'key.pem')];
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test';
  const names = ['-addext', 'subjectAltName=IP:127.0.0.1,DNS:gateway.test'];
  execFileSync('openssl', [...request.split(' '), ...names, '-out', cert, '-keyout', key], { stdio: 'ignore' });
  return { cert, key };
}

export async function connect(url: string, options = {}) {
  const ws = new WebSocket(url, options);
  const frames: string[] = [];
  const messages: any[] = [];
  ws.on('message', (data, isBinary) => {
    expect(isBinary).toBe(false);
    frames.push(data.toString());
    messages.push(JSON.parse(data.toString()));
  });
  const closed = new Promise((resolve) => ws.on('close', (code, reason) => resolve({ code, reason: String(reason) })));
  await once(ws, 'open');
  onTestFinished(() => ws.terminate());
  const events = () => messages.flatMap((message) => message.data);
  const errors = () => messages.filter((message) => message.type === 'error').map((message) => message.msg);
  return {
    ws,
    frames,
    messages,
    closed: closed as Promise<any>,
    events,
    errors,
    values: (key: string) => events().map((event) => event.attrs[key]),
    configure: (config) => ws.send(typeof config === 'string' ? config : JSON.stringify(config)),
    received: (count: number) => waitUntil(() => expect(events().length).toBeGreaterThanOrEqual(count)),
    firstError: () => waitUntil(() => expect(errors()).not.toEqual([])).then(() => errors()[0]),
    /** Once it resolves, everything that the server had written has arrived. */
    roundTrip() {
      ws.ping();
      return once(ws, 'pong');
    },
  };
}

/** Returns the HTTP response to a handshake that must be rejected. */
export async function getRejection(url: string, options = {}) {
  const ws = new WebSocket(url, options);
  ws.on('open', () => ws.emit('error', new Error('The connection was accepted')));
  const [, response] = await once(ws, 'unexpected-response');
  return { status: response.statusCode, headers: response.headers, body: (await response.toArray()).join('') };
}

export async function openEmitter(from = '127.0.0.1') {
  const socket = createSocket(from.includes(':') ? 'udp6' : 'udp4');
  await once(socket.bind(0, from), 'listening');
  onTestFinished(() => void socket.close());
  const send = (datagram: Uint8Array, { ip, port }) =>
    new Promise((resolve, reject) => socket.send(datagram, port, ip, (error) => (error ? reject(error) : resolve(0))));
  return { port: socket.address().port, send };
}

/** Starts a router, a gateway and an emitter, which are closed when the test ends. */
export async function setUp(options = {}, endpoint?: { ip: string; port: number }, routerOptions = {}) {
  const reported: unknown[] = [];
  const logged: any[] = [];
  const log = (fields, message) => logged.push({ ...fields, message });
  const router = createRouter({ ...routerOptions, onError: (error) => reported.push(error) });
  onTestFinished(() => router.close());
  const gateway = await startGateway(router, { port: 0, logger: { info: log, warn: log }, ...options });
  const channel = endpoint ?? { ip: '127.0.0.1', port: await findFreeUdpPort() };
  const emitter = await openEmitter();
  const createConfig = (config = {}) => ({ ...channel, batchSize: 1, requests: { '': [] }, ...config });
  const subscriptions = () => logged.filter((line) => line.message === 'Client subscribed').length;
  return {
    router,
    gateway,
    channel,
    emitter,
    reported,
    logged,
    createConfig,
    emit: (name: string, attrs = {}, to = channel) => emitter.send(lwes.encode(name, attrs), to),
    /** Connects, and waits until the config has taken effect. */
    async subscribe(config: object | string = {}, path = '/', { isPaused = false, ...wsOptions } = {}) {
      const before = subscriptions();
      const client = await connect(gateway.url + path, wsOptions);
      client.configure(typeof config === 'string' ? config : createConfig(config));
      if (isPaused) client.ws.pause();
      await waitUntil(() => expect(subscriptions() + client.errors().length).toBeGreaterThan(before));
      expect(client.errors()).toEqual([]);
      return client;
    },
    /** Sends an invalid config, and returns the error reply. */
    async getConfigError(config: object | string) {
      const client = await connect(gateway.url);
      client.configure(typeof config === 'string' ? config : createConfig(config));
      return client.firstError();
    },
  };
}

import { redisTransport } from 'hotrail/redis';
import { Redis } from 'ioredis';
import { expect, onTestFinished } from 'vitest';
import { createTestRouter } from '../cluster/support.js';
import { startTcpProxy, startTestBroker } from '../support/servers.js';
import { waitUntil } from '../support/wait-until.js';

export { range } from '../support/range.js';

export const createNode = (source, options = {}) => createTestRouter({ transport: redisTransport(source, options) });

export const getStatus = (router) => router.stats().network.status;

export function createClient(...args: any[]) {
  const client = new Redis(...(args as [string])).on('error', () => {});
  onTestFinished(() => client.disconnect());
  return client;
}

/** Starts a server that stops with the test. */
export const startServer = (config = '') => startTestBroker('redis', config);

export async function expectRoundTrip(router) {
  router.handle('increment', (value) => value + 1);
  expect(await router.request('increment', 1)).toBe(2);
}

/** Resolves with the first error given to `onError` that has this code and contains `text`. */
export async function waitForError(router, code: string, text = '') {
  const findError = () => router.errors.find((error) => error.code === code && error.message.includes(text));
  await waitUntil(() => expect(findError(), `${code} in ${router.errors}`).toBeDefined());
  return findError();
}

/** A loopback proxy that simulates a DNS name: changing `port` affects only new connections. */
export async function startEndpoint(port: number) {
  const upstreams = new Set<any>();
  const proxy = await startTcpProxy(
    () => endpoint.port,
    (source, destination, direction) => {
      if (direction === 'down') upstreams.add(source);
      source.on('error', () => destination.destroy()).pipe(destination);
    },
  );
  const endpoint = {
    port,
    url: `redis://127.0.0.1:${proxy.port}`,
    /** Delays the server's replies on the open connections until the returned function is called. */
    pauseReplies() {
      for (const upstream of upstreams) upstream.pause();
      return () => {
        for (const upstream of upstreams) upstream.resume();
      };
    },
  };
  return endpoint;
}

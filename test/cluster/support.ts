import { randomUUID } from 'node:crypto';
import { createMemoryBus, KIND_PREFIXES } from 'hotrail';
import { natsTransport } from 'hotrail/nats';
import { redisTransport } from 'hotrail/redis';
import { afterAll, beforeAll, describe } from 'vitest';
import { hasBroker, startBroker } from '../../bench/harness/brokers.ts';
import { createTestRouter } from '../support/router.js';
import { startTcpProxy } from '../support/servers.js';

export { captureError } from '../support/errors.js';
export { createTestRouter, waitForStatus } from '../support/router.js';
export { startTestBroker } from '../support/servers.js';

export const TRANSPORTS = { redis: redisTransport, nats: natsTransport };

/** A broker with only the four required methods. It delivers on the sender's stack, and records each ACK and NACK. */
export function createMinimalBus() {
  const nodes = new Set<any>();
  const outcomes: string[] = [];
  let nextIndex = 0;
  function transport() {
    const node = { keys: new Set(), handler: undefined };
    nodes.add(node);
    return {
      async send(kind, destination, bytes) {
        if (!nodes.has(node)) throw new Error('closed');
        let receivers = [...nodes].filter(({ keys }) => keys.has(KIND_PREFIXES[kind] + destination));
        if (kind === 'REQUEST' && receivers.length > 0) receivers = [receivers[nextIndex++ % receivers.length]];
        const recordOutcome = (outcome) => () => kind === 'REQUEST' && outcomes.push(outcome);
        for (const { handler } of receivers)
          handler(Uint8Array.from(bytes)).then(recordOutcome('ack'), recordOutcome('nack'));
      },
      subscribe: (kind, destination) => void node.keys.add(KIND_PREFIXES[kind] + destination),
      setMessageHandler: (handler) => Object.assign(node, { handler }),
      close: () => void nodes.delete(node),
    };
  }
  return { transport, outcomes };
}

/** Runs `define` if the broker is installed, with one server for all its tests. */
export function describeBroker(name, title: string, define: (broker: () => any) => void, config?: string) {
  describe.skipIf(!hasBroker(name))(title, () => {
    let broker;
    beforeAll(async () => {
      broker = await startBroker(name, config);
    });
    afterAll(() => broker.stop());
    define(() => broker);
  });
}

/** Runs `define` for each transport. `createBus()` returns a factory of transports on an isolated bus. */
export function describeTransports(define: (createBus: () => () => any, name: string) => void) {
  describe('memory', () => define(() => createMemoryBus().transport, 'memory'));
  for (const [name, transport] of Object.entries(TRANSPORTS)) {
    describeBroker(name, name, (broker) =>
      define(() => {
        const prefix = `${randomUUID().slice(-6)}[*]:`;
        return () => transport(broker().url, { prefix });
      }, name),
    );
  }
}

/** Returns a factory of routers on one bus. */
export const createNodeFactory =
  (transport, shared = {}) =>
  (options = {}) =>
    createTestRouter({ transport: transport?.(), ...shared, ...options });

/** Subscribes, waits for `ready`, and records the messages. */
export async function collectMessages(router, pattern, options = {}, method = 'subscribe') {
  const messages: any[] = [];
  const subscription = router[method](pattern, (message) => void messages.push(message), options);
  await subscription.ready;
  return { subscription, messages, values: () => messages.map(({ value }) => value) };
}

/** Resolves when `to` has processed everything that `from` has sent so far. */
export async function waitForDelivery(from, to) {
  const topic = `settle-${randomUUID()}`;
  const stream = to.subscribe(topic, { replay: false });
  await stream.ready;
  from.publish(topic, 0);
  for await (const _ of stream) break;
}

export function createGate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { open, opened };
}

/** A loopback proxy to a broker. While a direction is `silent`, its bytes are dropped and the sockets stay open. */
export async function startProxy(broker) {
  const { port, closeConnections } = await startTcpProxy(
    () => (proxy.isRejecting ? undefined : broker.port),
    (source, destination, direction) => {
      source.on('data', (bytes) => proxy.silent[direction] || destination.write(bytes));
      source.on('close', () => destination.destroy());
    },
  );
  const proxy = {
    url: `${broker.name}://127.0.0.1:${port}`,
    silent: { up: false, down: false },
    /** While true, new connections are closed at once. */
    isRejecting: false,
    cut: closeConnections,
  };
  return proxy;
}

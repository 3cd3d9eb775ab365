// Each contender's client and server for requests and events over one broker.
import { randomUUID } from 'node:crypto';
import { createRequire } from 'node:module';
import { connect } from '@nats-io/transport-node';
import { createRouter, type Router, type SerializerName } from 'hotrail';
import { natsTransport } from 'hotrail/nats';
import { redisTransport } from 'hotrail/redis';
import { createStreamQueue } from '../peers/plain-stream-queue.ts';

const require = createRequire(import.meta.url);

export interface BusNode {
  /** Only Hotrail has terminals. The peers ignore `terminal`. */
  handle?(handler: (value: unknown) => unknown, terminal?: string): Promise<unknown>;
  request?(value: unknown, terminal?: string): Promise<unknown>;
  /** The same as `handle`, but a request is redelivered to another worker if this one crashes. */
  handleWithRedelivery?(handler: (value: unknown) => unknown): Promise<unknown>;
  handleGathers?(handler: (value: unknown) => unknown): Promise<unknown>;
  /** Sends `value` to every node, and returns the first `count` replies. */
  gather?(value: unknown, count: number): Promise<unknown[]>;
  /** Subscribes to the events whose first segment is `root`, or to all events if `root` is empty. */
  subscribe?(root: string, receive: (value: unknown) => void): Promise<unknown>;
  publish?(topic: string, value: unknown): unknown;
}

const TIMEOUT_MS = 30_000;

const createPattern = (root: string, wildcard: string) => (root ? `${root}.${wildcard}` : wildcard);

export function createHotrailNode(router: Router): BusNode {
  return {
    handle: (handler, terminal) => router.handle(terminal ?? 'stock', handler).ready,
    request: (value, terminal) => router.request(terminal ?? 'stock', value),
    handleWithRedelivery: (handler) => router.handle('stock', handler, { redeliver: true }).ready,
    handleGathers: (handler) => router.handle('stock', handler).ready,
    async gather(value, count) {
      const replies: unknown[] = [];
      for await (const reply of router.gather('stock', value, { timeout: TIMEOUT_MS })) {
        if (replies.push(reply.value) === count) break;
      }
      return replies;
    },
    subscribe: (root, receive) => router.subscribe(createPattern(root, '*'), ({ value }) => receive(value)).ready,
    publish: (topic, value) => router.publish(topic, value),
  };
}

async function createNatsNode(url: string): Promise<BusNode> {
  const connection = await connect({ servers: url });
  const subscribeHandler = (handler: (value: unknown) => unknown, queue?: string) => {
    connection.subscribe('stock', {
      queue,
      callback: (_, message) => void message.respond(JSON.stringify(handler(message.json()))),
    });
    return connection.flush();
  };
  return {
    handle: (handler) => subscribeHandler(handler, 'workers'),
    request: async (value) =>
      (await connection.request('stock', JSON.stringify(value), { timeout: TIMEOUT_MS })).json(),
    handleGathers: (handler) => subscribeHandler(handler),
    async gather(value, maxMessages) {
      const options = { strategy: 'count', maxMessages, maxWait: TIMEOUT_MS } as const;
      const replies: unknown[] = [];
      for await (const reply of await connection.requestMany('stock', JSON.stringify(value), options)) {
        replies.push(reply.json());
      }
      return replies;
    },
    subscribe(root, receive) {
      connection.subscribe(createPattern(root, '>'), { callback: (_, message) => receive(message.json()) });
      return connection.flush();
    },
    publish: (topic, value) => connection.publish(topic, JSON.stringify(value)),
  };
}

/** Without `transporter`, the broker handles its own calls. */
export function createMoleculerNode(transporter?: string): BusNode {
  const broker = new (require('moleculer').ServiceBroker)({ transporter, nodeID: randomUUID(), logger: false });
  let discovery: Promise<unknown> | undefined;
  let call = async (value: unknown): Promise<unknown> => {
    discovery ??= (broker.started ? Promise.resolve() : broker.start()).then(() =>
      broker.waitForServices('stock', 10_000, 20),
    );
    await discovery;
    call = (next) => broker.call('stock.request', next);
    return call(value);
  };
  return {
    handle(handler) {
      broker.createService({
        name: 'stock',
        actions: { request: (context: { params: unknown }) => handler(context.params) },
      });
      return broker.start();
    },
    request: (value) => call(value),
  };
}

function createMqemitterNode(connectionString: string): BusNode {
  const emitter = require('mqemitter-redis')({ connectionString, separator: '.' });
  return {
    subscribe: (root, receive) =>
      new Promise((resolve) => {
        const listener = (message: { payload: unknown }, done: () => void) => {
          receive(message.payload);
          done();
        };
        emitter.on(createPattern(root, '#'), listener, resolve);
      }),
    publish: (topic, payload) => emitter.emit({ topic, payload }),
  };
}

export async function createBusNode(contender: string, url: string, serializer: SerializerName): Promise<BusNode> {
  if (contender === 'nats.js') return createNatsNode(url);
  if (contender === 'ioredis streams') return createStreamQueue(url, TIMEOUT_MS);
  if (contender === 'moleculer') return createMoleculerNode(url);
  if (contender === 'mqemitter-redis') return createMqemitterNode(url);
  return createHotrailNode(
    createRouter({ transport: url.startsWith('redis') ? redisTransport(url) : natsTransport(url), serializer }),
  );
}

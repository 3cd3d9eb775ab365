// Simulates a Java node on a real Redis, with bytes that Vyra wrote and the rules of its decoders.
import { Decoder } from 'cbor-x';
import { redisTransport } from 'hotrail/redis';
import { Redis } from 'ioredis';
import { expect, onTestFinished, test } from 'vitest';
import { readVectors } from '../support/vectors.js';
import { waitUntil } from '../support/wait-until.js';
import { captureError, collectMessages, createTestRouter, describeBroker } from './support.js';

const { envelopes, exchanges, replies } = readVectors('vyra');
const readable = envelopes.filter(({ serializer }) => serializer !== 'jackson-smile');
const FIELDS = Object.keys(envelopes[0].fields);
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;

const getBytes = ({ text, hex }: any) => (hex ? Buffer.from(hex, 'hex') : Buffer.from(text));
const getPayload = ({ fields }) =>
  JSON.parse(JSON.stringify(fields.payload), (_, value) => (value?.$bytes ? Buffer.from(value.$bytes, 'hex') : value));

/** Fails for whatever would make Jackson or Gson drop the envelope. */
function readAsJava(bytes: Buffer) {
  const isJson = bytes[0] === 0x7b;
  const envelope = isJson ? JSON.parse(`${bytes}`) : new Decoder({ useRecords: false }).decode(bytes);
  expect(Object.keys(envelope)).toEqual(FIELDS);
  for (const id of [envelope.messageId, envelope.correlationId ?? envelope.messageId]) {
    if (isJson) expect(id).toMatch(UUID);
    else expect(id).toHaveLength(16);
  }
  expect(isJson ? Number.isInteger(envelope.timestamp) : typeof envelope.timestamp === 'bigint').toBe(true);
  for (const text of [envelope.messageType, ...Object.values(envelope.headers)]) expect(text).toBeTypeOf('string');
  return envelope;
}

describeBroker('redis', 'a Java node', (broker) => {
  const connectRouter = (options = {}) => createTestRouter({ transport: redisTransport(broker().url), ...options });

  async function connectJavaNode(...channels: string[]) {
    const [redis, subscriber] = [new Redis(broker().url), new Redis(broker().url)];
    onTestFinished(() => [redis, subscriber].forEach((client) => void client.disconnect()));
    const received: Buffer[] = [];
    subscriber.on('messageBuffer', (_, bytes) => received.push(bytes));
    if (channels.length > 0) await subscriber.subscribe(...channels);
    const readNext = async () =>
      readAsJava(await waitUntil(() => received.shift() ?? Promise.reject(new Error('No message was received'))));
    return { redis, heard: received, next: readNext };
  }

  test('has each of its event encodings decoded', async () => {
    const { redis } = await connectJavaNode();
    const { messages } = await collectMessages(connectRouter(), 'orders.*');
    const events = readable.filter(({ fields }) => fields.kind === 'EVENT');
    for (const event of events) await redis.publish(event.redis.split(' ')[1], getBytes(event));
    await waitUntil(() => expect(messages).toHaveLength(events.length));
    expect(messages.map(({ topic, value, type, timestamp }) => [topic, value, type, timestamp])).toEqual(
      events.map((event) => [
        'orders.created',
        getPayload(event),
        event.fields.messageType,
        event.fields.timestamp * 1000,
      ]),
    );
  });

  test('gets replies in the format of its requests', async () => {
    const { redis, next: readNext } = await connectJavaNode('res:web-1');
    await connectRouter().handle('stock', (value, { headers, deadline }) => ({
      value,
      headers,
      hasNoDeadline: deadline === Infinity,
    })).ready;
    const requests = readable.filter(({ fields }) => fields.kind.endsWith('REQUEST'));
    for (const request of requests) {
      await redis.call(...(request.redis.split(' ') as [string, string]), getBytes(request));
      const { correlationId, payload, headers } = await readNext();
      const { messageId } = request.fields;
      expect(correlationId).toEqual(request.hex ? Buffer.from(messageId.replaceAll('-', ''), 'hex') : messageId);
      expect([payload, headers]).toEqual([
        { value: getPayload(request), headers: request.fields.headers, hasNoDeadline: true },
        {},
      ]);
    }
    expect(requests).toHaveLength(9);
  });

  test('gets the same replies from a Hotrail worker as from a Java worker', async () => {
    const { redis, next: readNext, heard: received } = await connectJavaNode('res:web-1');
    const worker = connectRouter({ nodeId: 'java-worker' });
    const createJavaHandler = (serializer) => (request) => {
      if (request === null) return { text: 'null payload', n: 0, node: 'java-worker' };
      if (request.text === 'throw' || (request.more && serializer !== 'gson')) throw new Error('failed');
      if (request.text === 'null') return null;
      return request.text === 'stray'
        ? new Map()
        : { text: request.text.toUpperCase(), n: (request.n ?? 0) + 1, node: 'java-worker' };
    };
    let handler;
    await worker.handle('stock', (request) => handler(request), { type: 'ask' }).ready;
    // The next exchange verifies that an exchange without a reply really had none.
    for (const { name, serializer, text, reply } of exchanges) {
      handler = createJavaHandler(serializer);
      if (JSON.parse(text).kind === 'REQUEST') await redis.lpush('req:stock', text);
      else await redis.publish('bcast:stock', text);
      if (reply === null) continue;
      const { messageId, timestamp, ...actual } = await readNext();
      if (actual.messageType === 'vyra.error')
        expect(actual, name).toEqual({ ...reply, payload: { ...reply.payload, message: expect.any(String) } });
      else expect(actual, name).toEqual(reply);
    }
    expect([received, exchanges.at(-1).reply]).toEqual([[], expect.any(Object)]);
  });

  test.each(replies)('replies to our request: $name', async ({ text, gson }) => {
    const { redis } = await connectJavaNode();
    const caller = connectRouter({ nodeId: 'java-caller', serializer: 'json' });
    const call = caller.request('stock', { text: 'bolt', n: 7 }, { type: 'ask' }).catch((error) => error);
    const request = readAsJava((await redis.brpopBuffer('req:stock', 20))[1]);
    expect(request).toMatchObject({ source: 'java-caller', kind: 'REQUEST', destination: 'stock', messageType: 'ask' });
    await redis.publish('res:java-caller', text.replace('REQUEST_ID', request.messageId));
    const { payload } = JSON.parse(text);
    if (gson === 'timeout')
      await waitUntil(() => expect(caller.stats().requests).toMatchObject({ lateAnswers: 1, pending: 1 }));
    else if (gson === 'serialization-error') expect((await call).code).toBe('ERR_SERIALIZATION');
    else if (gson.startsWith('remote'))
      expect(await call).toMatchObject({ name: 'RemoteError', code: payload.code, message: 'bolt' });
    else expect(await call).toEqual(payload);
  });

  test('replies in CBOR, with a value or an error', async () => {
    const { redis } = await connectJavaNode();
    const caller = connectRouter({ nodeId: 'web-1' });
    for (const response of readable.filter(({ hex, fields }) => hex && fields.kind === 'RESPONSE')) {
      const call = caller.request('stock', { n: 2 ** 40 }, { type: 'ask', serializer: 'cbor' }).catch((error) => error);
      const request = readAsJava((await redis.brpopBuffer('req:stock', 20))[1]);
      expect(request.payload).toEqual({ n: 2n ** 40n });
      const hex = response.hex.replace(
        response.fields.correlationId.replaceAll('-', ''),
        request.messageId.toString('hex'),
      );
      await redis.publish('res:web-1', getBytes({ hex }));
      expect(await call).toMatchObject(response.fields.payload);
    }
  });

  test.each(['json', 'cbor'])(
    'can read our events and broadcasts in %s, and never pops a frame',
    async (serializer) => {
      const { redis, next: readNext } = await connectJavaNode('evt:orders.created', 'bcast:stock');
      const router = connectRouter({ serializer, name: 'shop' });
      router.publish('orders.created', { text: 'bolt' }, { type: 'note', headers: { trace: '1' } });
      expect(await readNext()).toMatchObject({
        kind: 'EVENT',
        messageType: 'note',
        payload: { text: 'bolt' },
        headers: { trace: '1' },
      });
      captureError(router.gather('stock', 1, { timeout: 20_000 })[Symbol.asyncIterator]().next());
      expect(await readNext()).toMatchObject({ kind: 'BROADCAST_REQUEST', destination: 'stock', payload: 1 });
      await router.send('mail', 1, { serializer: 'binary' });
      expect(await redis.llen('req:mail')).toBe(0);
    },
  );
});

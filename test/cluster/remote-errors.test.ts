import { createMemoryBus, RemoteError } from 'hotrail';
import { describe, expect, test } from 'vitest';
import { decodeThrownValue } from '#internal/cluster/envelopes/thrown-value.js';
import { createTestRouter } from '../support/router.js';

async function captureRemoteError(serializer, thrown, options = {}) {
  const bus = createMemoryBus();
  const createNode = () => createTestRouter(serializer && { transport: bus.transport(), serializer, ...options });
  const worker = createNode();
  const caller = serializer ? createNode() : worker;
  await worker.handle('fail', () => Promise.reject(thrown)).ready;
  const error = await caller.request('fail').catch((error) => error);
  expect(error).toBeInstanceOf(RemoteError);
  expect(error.source).toBe(worker.nodeId);
  expect(worker.errors).toEqual([]);
  return error;
}

describe.each([undefined, 'binary', 'json', 'cbor'])('with the serializer %s', (serializer) => {
  test('keeps the cause and own properties', async () => {
    const cause = Object.assign(new TypeError('inner'), { errno: -2 });
    const properties = { code: 'E_QUOTA', status: 429, usage: { bytes: 2n ** 60n }, source: 'billing' };
    const thrown = Object.assign(new RangeError('Over quota', { cause }), properties);
    const error = await captureRemoteError(serializer, thrown);
    expect(error).toMatchObject({ name: 'RemoteError', remoteName: 'RangeError', code: 'E_QUOTA', status: 429 });
    expect(error.usage).toEqual(properties.usage);
    expect(error.cause).toBeInstanceOf(TypeError);
    expect([error.cause.message, error.cause.errno]).toEqual(['inner', -2]);
    expect([error.thrown.stack, error.thrown.source]).toEqual([thrown.stack, 'billing']);
  });

  test('survives a cycle, a throwing getter and a __proto__ key', async () => {
    const thrown = Object.defineProperties(new Error('failed'), {
      ['__proto__']: { value: { isPolluted: true }, enumerable: true },
      unreadable: { get: () => expect.unreachable(), enumerable: true },
    });
    thrown.cause = thrown;
    const error = await captureRemoteError(serializer, thrown);
    expect([error.message, error.isPolluted]).toEqual(['failed', undefined]);
  });

  test('keeps a thrown value that is not an error', async () => {
    expect(await captureRemoteError(serializer, { message: 'failed', status: 404 })).toMatchObject({ status: 404 });
    expect(await captureRemoteError(serializer, 'text')).toMatchObject({ message: 'text', thrown: 'text' });
  });
});

test.each(['binary', 'json'])(
  'in %s, a large property costs neither the others nor the failure',
  async (serializer) => {
    const createError = (length) => Object.assign(new Error('failed'), { body: 'x'.repeat(length), status: 500 });
    const error = await captureRemoteError(serializer, createError(1 << 20));
    expect(error.status).toBe(500);
    expect(error.body.length).toBeLessThan(200);
    const reduced = await captureRemoteError(serializer, createError(8000), { maxMessageBytes: 4096 });
    expect([reduced.message, reduced.thrown]).toEqual(['failed', undefined]);
  },
);

test.each([undefined, 7, 'not base64', Buffer.of(0xff), Buffer.of(0x01)])('ignores the malformed field %o', (field) => {
  expect(decodeThrownValue(field)).toBeUndefined();
});

import { lwes } from 'hotrail';
import { expect, test } from 'vitest';
import { createMessage, NO_HEADERS } from '#internal/core/message.js';
import { SizeEstimator } from '#internal/core/size-estimator.js';
import { pureEngine } from '#internal/engine/pure/engine.js';
import { createRecordView } from '#internal/lwes/view.js';
import { createText, MIB, measureLiveBytes } from '../support/memory.js';

const toMessage = ({ topic = 'a', value = 1, headers = NO_HEADERS, type }) =>
  createMessage(topic, value, Date.now() * 1000, headers, false, type, undefined);

function createSlabView() {
  const slab = Buffer.alloc(16_384);
  lwes.view(lwes.encode('Click', { user: 'ann' })).writeRecord(slab, 100);
  return createRecordView(pureEngine, slab, 100);
}

class Row {
  text = createText(4096);
}

const MESSAGE_FACTORIES = {
  'a number': () => ({}),
  'a sliced string': () => ({ value: createText(8192).slice(0, 900) }),
  'a sliced member of a frozen object': () => ({ value: Object.freeze({ id: createText(8192).slice(0, 900) }) }),
  'a concatenation of slices': () => ({ value: [createText(8192).slice(0, 450) + createText(8192).slice(0, 450)] }),
  'a long sliced string': () => ({ value: { body: createText(200_000).slice(0, 20_000) } }),
  'a sliced topic and type': () => ({ topic: createText(4096).slice(0, 500), type: createText(4096).slice(0, 500) }),
  'a two-byte string': () => ({ value: `€${createText(4096)}` }),
  headers: () => ({ headers: { trace: createText(4096) } }),
  'one large element': () => ({ value: Array.from({ length: 50 }, (_, index) => (index === 1 ? createText() : 0)) }),
  'small objects': () => ({ value: Array.from({ length: 200 }, (_, index) => ({ index, list: [index] })) }),
  'a Map and a Set': () => ({ value: new Map([[createText(2048), new Set([createText(2048)])]]) }),
  'class instances': () => ({ value: [new Row()] }),
  'a view of a large Buffer': () => ({ value: Buffer.alloc(65_536).subarray(0, 16) }),
  'consecutive pooled Buffers': () => ({ value: Buffer.allocUnsafe(200) }),
  'scattered pooled Buffers': () => ({ value: Array.from({ length: 20 }, () => Buffer.allocUnsafe(200))[0] }),
  'an LWES view of a slab': () => ({ value: createSlabView() }),
};

test.each(Object.entries(MESSAGE_FACTORIES))('the estimate for %s is within a factor of 2', async (_, createFields) => {
  const estimator = new SizeEstimator();
  const queue = [];
  let estimatedBytes = 0;
  while (estimatedBytes < 3 * MIB) {
    queue.push(toMessage(createFields()));
    estimatedBytes += estimator.estimateMessageSize(queue.at(-1));
  }
  const bytesWithQueue = await measureLiveBytes();
  queue.length = 0;
  const ratio = (bytesWithQueue - (await measureLiveBytes())) / estimatedBytes;
  expect(ratio).toBeLessThan(2);
  expect(ratio).toBeGreaterThan(0.5);
});

test('a value is unchanged, and no setter runs', () => {
  const body = createText();
  const view = createSlabView();
  const expectedEvent = view.toObject();
  expect(view.keys()).toEqual(['user']);
  const bytes = Buffer.from('abc');
  let writeCount = 0;
  const accessor = Object.defineProperty({}, 'body', { enumerable: true, get: () => body, set: () => writeCount++ });
  const value = { body, view, bytes, accessor, proxy: new Proxy({ body }, { set: () => ++writeCount > 0 }) };
  new SizeEstimator().estimateSize(value);
  expect([value.body === body, value.bytes === bytes, writeCount]).toEqual([true, true, 0]);
  expect([view.get('user'), view.toObject()]).toEqual(['ann', expectedEvent]);
});

test('cycles, sparse arrays and getters that throw have a finite size', () => {
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  const value = { text: createText(1000), sparse: new Array(2 ** 32 - 1), nested: { proxy } };
  value.self = value;
  const size = new SizeEstimator().estimateSize(value);
  expect(size).toBeGreaterThan(1000);
  expect(size).toBeLessThan(2000);
});

test('reset discards the charge for a backing store that left the queue', () => {
  const estimator = new SizeEstimator();
  estimator.estimateSize(Buffer.alloc(MIB).subarray(0, 16));
  estimator.reset();
  expect(estimator.estimateSize(Buffer.from('abc'))).toBeLessThan(1000);
});

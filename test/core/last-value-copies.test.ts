import { EventEmitter } from 'node:events';
import { runInNewContext } from 'node:vm';
import * as fc from 'fast-check';
import { lwes } from 'hotrail';
import { expect, test } from 'vitest';
import { ValueCopier } from '#internal/core/retention/value-copy.js';
import { SizeEstimator } from '#internal/core/size-estimator.js';
import { collectMessages, createTestRouter, range } from './support.js';

class User {
  name = 'ann';
  roles = ['reader'];
  getLabel() {
    return `${this.name}: ${this.roles}`;
  }
}

const MUTATIONS = {
  'an object': [() => ({ user: { name: 'ann' } }), (value) => Object.assign(value.user, { secret: 1 })],
  'an array': [() => [[1], 2], (value) => value[0].push(3)],
  'a Buffer': [() => Buffer.from('abc'), (value) => value.fill(0)],
  'a typed array': [() => new Float64Array([1, 2, 3]).subarray(1), (value) => value.fill(0)],
  'a DataView': [() => new DataView(new ArrayBuffer(4)), (value) => value.setUint8(0, 1)],
  'an ArrayBuffer': [() => new ArrayBuffer(4), (value) => new Uint8Array(value).fill(1)],
  'a Date': [() => new Date(5), (value) => value.setTime(6)],
  'a Map': [() => new Map([['a', [1]]]), (value) => value.get('a').push(2)],
  'a Set': [() => new Set([1]), (value) => value.add(2)],
  'a class instance': [() => new User(), (value) => value.roles.push('admin')],
  'an error': [() => new RangeError('a', { cause: [1] }), (value) => value.cause.push(2)],
  'an object without a prototype': [() => ({ __proto__: null, list: [] }), (value) => value.list.push(1)],
};

test.each(Object.entries(MUTATIONS))('neither publisher nor reader can change %s', async (_, [create, mutate]) => {
  const router = createTestRouter();
  const value = create();
  router.publish('a', value);
  mutate(value);
  const readers = [
    () => router.read('a'),
    () => router.history('a')[0],
    () => router.retained()[0],
    () => router.once('a', { replay: true }),
  ];
  for (const read of [...readers, readers[0]]) {
    const message = await read();
    expect(message.value).toStrictEqual(create());
    mutate(message.value);
  }
});

test('a handler gets the published object, and cannot change the retained value or headers', () => {
  const router = createTestRouter();
  const value = { count: 1 };
  const received = collectMessages(router, 'a');
  router.publish('a', value, { headers: { tenant: 'a' }, type: 'Counter' });
  expect(received[0].value).toBe(value);
  for (const message of [received[0], router.read('a')]) {
    message.value.count++;
    Reflect.set(message.headers, 'tenant', 'b');
  }
  expect(router.read('a')).toMatchObject({ value: { count: 1 }, headers: { tenant: 'a' }, type: 'Counter' });
});

test('an LWES view and values from another realm are copied', () => {
  const router = createTestRouter();
  const bytes = lwes.encode('Click', { url: '/shoes' });
  const foreign = runInNewContext('({ list: [1], map: new Map([[1, 2]]), date: new Date(5) })');
  router.publish('a', { view: lwes.view(bytes), foreign });
  bytes.fill(0);
  foreign.list.pop();
  foreign.map.clear();
  foreign.date.setTime(6);
  const { view, foreign: copy } = router.read('a').value;
  expect([view.get('url'), copy.list[0], copy.map.get(1), copy.date.getTime()]).toEqual(['/shoes', 1, 2, 5]);
});

test('cycles, repeated references and deep nesting are preserved', () => {
  const router = createTestRouter();
  const root = { rows: range(40).map((index) => ({ index })), chain: undefined };
  for (const row of root.rows) Object.assign(row, { root, first: root.rows[0] });
  for (const depth of range(50_000)) root.chain = { depth, next: root.chain };
  router.publish('a', root);
  const copy = router.read('a').value;
  expect(copy.rows.every((row) => row.root === copy && row.first === copy.rows[0])).toBe(true);
  let depth = 0;
  for (let node = copy.chain; node; node = node.next) depth++;
  expect([copy === root, depth]).toEqual([false, 50_000]);
});

test('what cannot be copied is retained by reference, inside a copy', () => {
  class Account {
    #balance = 5;
    get balance() {
      return this.#balance;
    }
  }
  class Savings extends Account {}
  const members = [() => 1, new Savings(), new URL('http://localhost/'), Promise.resolve(), new EventEmitter()];
  const router = createTestRouter();
  router.publish('a', members);
  const { value } = router.read('a');
  expect(value).not.toBe(members);
  for (const [index, member] of members.entries()) expect(value[index]).toBe(member);
});

test('a value whose getter throws is delivered, and removes the previous last value', () => {
  const router = createTestRouter();
  const received = collectMessages(router, 'a');
  router.publish('a', 1);
  router.publish('a', Object.defineProperty({}, 'broken', { enumerable: true, get: () => JSON.parse('') }));
  expect([received.length, router.read('a'), router.stats().retention.evicted]).toEqual([2, undefined, 1]);
});

test('a copy, and a compacting copy of it, equal the source', async () => {
  const kinds = { withBigInt: true, withDate: true, withMap: true, withSet: true, withTypedArray: true };
  const key = fc.oneof(fc.string(), fc.constantFrom('__proto__', 'toString'));
  const values = fc.anything({ ...kinds, withNullPrototype: true, withSparseArray: true, key });
  const property = fc.property(values, (value) => {
    const copy = new ValueCopier().copy(value);
    expect(new ValueCopier(Infinity, new SizeEstimator()).copy(copy)).toStrictEqual(value);
  });
  await fc.assert(property, { seed: 13, numRuns: 300 });
});

test.each([0, 1, 256, 4096, 4097])('a Buffer of %i bytes is retained byte for byte', (length) => {
  const router = createTestRouter();
  const bytes = Buffer.from(Array.from({ length }, (_, index) => index & 0xff));
  const expected = Buffer.from(bytes);
  router.publish('a', bytes, { headers: { trace: 'x' } });
  bytes.fill(1);
  router.read('a').value.fill(2);
  expect(router.read('a')).toMatchObject({ value: expected, headers: { trace: 'x' } });
  router.publish('a', 'text');
  expect(router.read('a').value).toBe('text');
});

import * as fc from 'fast-check';
import { lwes } from 'hotrail';
import { lwes as pureLwes } from 'hotrail/pure';
import { expect, test } from 'vitest';
import { EventDispatcher } from '#internal/channels/lwes/event-dispatcher.js';
import { ALL_EVENTS } from '#internal/channels/lwes/filtered-queue.js';
import { takeRecords } from '#internal/channels/lwes/record-backlog.js';
import { packBatch } from '#internal/engine/kernels/record.js';
import { defaultEngine } from '#internal/engine/load.js';
import { pureEngine } from '#internal/engine/pure/engine.js';
import { FilterCompiler } from '#internal/filters/compiler.js';
import { createRecordView } from '#internal/lwes/view.js';
import { anyDatagram, mutatedDatagram } from './support.js';

const RECEIPT = { time: 1_700_000_000_123_456, address: [10, 1, 2, 3], port: 4000 };

function readOrGetError(read) {
  try {
    return read();
  } catch (error) {
    if (error.code !== 'ERR_MALFORMED_EVENT') throw error;
    return error.message;
  }
}

function selectEvents(engine, datagrams, format, requests = ALL_EVENTS, filters = []) {
  const dispatcher = new EventDispatcher(engine);
  const queue = dispatcher.openQueue({ requests, filters, format }, () => {});
  dispatcher.pushAll(packBatch(datagrams, RECEIPT));
  return {
    events: dispatcher.validCount,
    malformed: dispatcher.malformedCount,
    count: queue.count,
    text: takeRecords(queue).toString('latin1'),
  };
}

const parseJson = (selected) => JSON.parse(`[${Buffer.from(selected.text, 'latin1')}]`);

test('both engines, view and decode give the same result or error for a mutated event', async () => {
  await fc.assert(
    fc.property(mutatedDatagram, (bytes) => {
      const expected = readOrGetError(() => pureLwes.decode(bytes));
      expect(readOrGetError(() => lwes.decode(bytes))).toEqual(expected);
      const byKey = readOrGetError(() => {
        const view = lwes.view(bytes);
        return { name: view.name, attrs: Object.fromEntries(view.keys().map((key) => [key, view.get(key)])) };
      });
      expect(byKey).toEqual(expected);
    }),
    { numRuns: 1500 },
  );
});

test('both engines select and write the same bytes, and a malformed datagram does not affect the next', async () => {
  const compiler = new FilterCompiler();
  const compile = async (value) => (await compiler.compile([{ name: '.*', attribute: 'a', value }])).tables;
  const filterLists = [[], await compile('.*[1-5].*'), await compile('[^a-z]*')];
  await compiler.close();
  const requestLists = [
    ALL_EVENTS,
    new Map([
      ['a', []],
      ['', ['b', 'url', 'SenderPort']],
    ]),
  ];
  await fc.assert(
    fc.property(
      fc.array(fc.oneof(anyDatagram, mutatedDatagram)),
      fc.constantFrom('java', 'plain', 'bigint', 'lines', 'records'),
      fc.constantFrom(...requestLists),
      fc.constantFrom(...filterLists),
      (datagrams, ...selection) => {
        const selected = selectEvents(defaultEngine, datagrams, ...selection);
        expect(selected).toEqual(selectEvents(pureEngine, datagrams, ...selection));
        const valid = datagrams.filter((bytes) => typeof readOrGetError(() => lwes.view(bytes)) !== 'string');
        expect([selected.events, selected.malformed]).toEqual([valid.length, datagrams.length - valid.length]);
        expect(selected.text).toBe(selectEvents(defaultEngine, valid, ...selection).text);
      },
    ),
    { numRuns: 250 },
  );
});

test('selections that share a DFA are independent, also after others are closed', async () => {
  const compiler = new FilterCompiler();
  const filters = ['a', 'b', 'absent'].flatMap((attribute) =>
    ['1', '1|2', '.*'].map((value) => ({ name: '.*', attribute, value })),
  );
  const { tables } = await compiler.compile(filters);
  await compiler.close();
  const event = fc.record({ a: fc.nat(3), b: fc.nat(3) }, { requiredKeys: [] }).map((attrs) => lwes.encode('E', attrs));
  const selectionArbitrary = fc.record({
    filters: fc.array(fc.constantFrom(...tables), { maxLength: 3 }),
    isClosed: fc.boolean(),
  });
  await fc.assert(
    fc.property(fc.array(event), fc.array(selectionArbitrary), (datagrams, selections) => {
      const dispatcher = new EventDispatcher(defaultEngine);
      const queues = selections.map(({ filters }) =>
        dispatcher.openQueue({ requests: ALL_EVENTS, filters, format: 'plain' }, () => {}),
      );
      for (const [index, { isClosed }] of selections.entries()) if (isClosed) queues[index].close();
      dispatcher.pushAll(packBatch(datagrams, RECEIPT));
      for (const [index, { filters, isClosed }] of selections.entries()) {
        const passes = (bytes) =>
          filters.every((filter) => selectEvents(defaultEngine, [bytes], 'plain', ALL_EVENTS, [filter]).count);
        if (isClosed) continue;
        expect(takeRecords(queues[index]).toString('latin1')).toBe(
          selectEvents(defaultEngine, datagrams.filter(passes), 'plain').text,
        );
      }
    }),
    { numRuns: 40 },
  );
});

test('a DFA shared by two keys stays correct across symbol table resets and selection changes', async () => {
  const compiler = new FilterCompiler();
  const { tables } = await compiler.compile(['a', 'b'].map((attribute) => ({ name: '.*', attribute, value: '1' })));
  await compiler.close();
  const dispatcher = new EventDispatcher(defaultEngine);
  const openQueue = (filter) =>
    dispatcher.openQueue({ requests: ALL_EVENTS, filters: [filter], format: 'records' }, () => {});
  const permanentQueues = tables.map(openQueue);
  for (let round = 0; round < 10; round++) {
    const temporaryQueue = openQueue(tables[round % 2]);
    const events = Array.from({ length: 3000 }, (_, n) =>
      lwes.encode(`E${round}_${n}`, { [`k${round}_${n}`]: 1, a: n % 2, b: n % 3 }),
    );
    dispatcher.pushAll(packBatch(events, RECEIPT));
    expect(temporaryQueue.count).toBe([1500, 1000][round % 2]);
    temporaryQueue.close();
  }
  expect(permanentQueues.map(({ count }) => count)).toEqual([15_000, 10_000]);
});

test('plain JSON has the same values as a view', async () => {
  // A float is written with the fewest digits that distinguish it from other floats.
  const roundToFloat = (_key, value) => (typeof value === 'number' ? String(Math.fround(value)) : value);
  await fc.assert(
    fc.property(anyDatagram, (bytes) => {
      const view = createRecordView(defaultEngine, packBatch([bytes], RECEIPT));
      const [written] = parseJson(selectEvents(defaultEngine, [bytes], 'plain'));
      expect(JSON.stringify(written, roundToFloat)).toBe(JSON.stringify(view, roundToFloat));
    }),
    { numRuns: 400 },
  );
});

test('doubles and floats round-trip, and both engines write the same text', async () => {
  const finite = { noNaN: true, noDefaultInfinity: true };
  const short = fc.tuple(fc.integer(), fc.nat(12)).map(([digits, scale]) => digits / 10 ** scale);
  const lists = [fc.oneof(fc.double(finite), short), fc.oneof(fc.float(finite), short.map(Math.fround))];
  await fc.assert(
    fc.property(...lists.map((list) => fc.array(list, { minLength: 100, maxLength: 100 })), (doubles, floats) => {
      const bytes = lwes.encode('E', {
        d: { type: 'double_array', value: doubles },
        f: { type: 'float_array', value: floats },
      });
      const selected = selectEvents(defaultEngine, [bytes], 'java');
      expect(selected.text).toBe(selectEvents(pureEngine, [bytes], 'java').text);
      const [{ attrs }] = parseJson(selected);
      expect([attrs.d, attrs.f.map(Math.fround)]).toEqual([doubles, floats]);
    }),
  );
});

test('selection stays correct when names and keys never repeat', () => {
  const datagrams = Array.from({ length: 30_000 }, (_, n) =>
    lwes.encode(n % 100 ? `E${n}` : 'Selected', { [`k${n}`]: 1, n }),
  );
  const selected = selectEvents(defaultEngine, datagrams, 'plain', new Map([['Selected', ['n']]]), [
    { attribute: 'n' },
  ]);
  expect(parseJson(selected)).toEqual(
    Array.from({ length: 300 }, (_, n) => ({ name: 'Selected', attrs: { n: n * 100 } })),
  );
});

test('a view returns the same values immediately, for a repeated event, and after other events are indexed', async () => {
  await fc.assert(
    fc.property(anyDatagram, fc.oneof(anyDatagram, mutatedDatagram), (bytes, other) => {
      const { attrs } = pureLwes.decode(bytes);
      const keys = [...Object.keys(attrs), 'absent', 'a', 'url'];
      const expected = keys.map((key) => (Object.hasOwn(attrs, key) ? attrs[key] : undefined));
      const read = (view) => keys.map((key) => view.get(key));
      const earlier = lwes.view(bytes);
      expect(read(earlier)).toEqual(expected);
      expect(read(lwes.view(bytes))).toEqual(expected);
      const staleView = lwes.view(bytes);
      readOrGetError(() => lwes.view(other));
      expect(read(staleView)).toEqual(expected);
    }),
    { numRuns: 300 },
  );
});

test('the predicted path rejects every truncation and duplicate key as the pure engine does', () => {
  const bytes = lwes.encode('Repeated', {
    aa: 1,
    bb: 'text',
    cc: true,
    dd: 2.5,
    ee: 'longer than an attribute prefix',
  });
  const variants = Array.from(bytes, (_, length) => bytes.subarray(0, length));
  for (const key of ['bb', 'cc', 'dd'])
    variants.push(Buffer.from(bytes).fill('a', bytes.indexOf(key), bytes.indexOf(key) + 2));
  const collectErrors = (codec) =>
    variants.map((variant) => readOrGetError(() => [codec.decode(bytes), codec.decode(variant)]));
  expect(collectErrors(lwes)).toEqual(collectErrors(pureLwes));
  expect(collectErrors(lwes).every((error) => typeof error === 'string')).toBe(true);
});

test('overwriting the bytes of a view does not affect other events', () => {
  const createEvent = () => lwes.encode('Unseen::Name', { unseen_key: 1 });
  const bytes = createEvent();
  const view = lwes.view(bytes);
  bytes.write('x', bytes.indexOf('unseen_key'));
  bytes.write('x', 1);
  view.get('xnseen_key');
  expect(lwes.decode(createEvent())).toEqual({ name: 'Unseen::Name', attrs: { unseen_key: 1 } });
});

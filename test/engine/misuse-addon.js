// Calls every export of the addon with valid and invalid arguments. Any call may throw; none may crash.
import { createRequire } from 'node:module';
import * as fc from 'fast-check';

const addon = createRequire(import.meta.url)(`../../prebuilds/${process.platform}-${process.arch}/hotrail.node`);

function createDetachedArray(ArrayType) {
  const array = new ArrayType(256);
  structuredClone(array.buffer, { transfer: [array.buffer] });
  return array;
}

const event = Buffer.from('0145000101760901', 'hex');
const batch = Buffer.alloc(128 * 1024);
batch.writeUInt16BE(event.length);
batch.set(event, 32);
const dfa = { classes: new Uint8Array(256), classCount: 1, next: Uint16Array.of(0, 1), accepting: Uint8Array.of(0, 1) };
const syntax = { separator: '.', one: '?', many: '*', oneMatchesEmpty: true, terminals: true };
const trieOptions = { ...syntax, maxAddressBytes: 1024, maxAddressSegments: 64 };
const frame = Buffer.alloc(32);
frame.write('ff48010020', 'hex');
const throwingProxy = new Proxy(
  {},
  {
    get: () => {
      throw new Error('from a getter');
    },
  },
);

const trie = addon.trie.create(trieOptions);
const selector = new addon.lwes.Selector();
const receiver = new addon.udp.Receiver('127.0.0.1', 0, '', 0, 65_536, 1 << 20, () => {});
const sender = new addon.udp.Sender('127.0.0.1', receiver.getPort(), '', 0);

const INVALID_VALUES = [
  ...[
    undefined,
    null,
    true,
    Symbol('s'),
    1n,
    {},
    [],
    [[]],
    [null],
    throwingProxy,
    () => {},
    trie,
    selector,
    receiver,
    sender,
  ],
  ...[0, 1, 2, -1, 0.5, 2 ** 31 - 1, 2 ** 31, 2 ** 32 - 1, 2 ** 53, Number.NaN, Number.POSITIVE_INFINITY],
  ...['', '\0', '\ud800', '[', '*.*.*', '.'.repeat(5000), 'x'.repeat(100_000)],
  ...[Uint8Array, Uint16Array, Int32Array, Float64Array].flatMap((ArrayType) => [
    new ArrayType(0),
    new ArrayType(1),
    createDetachedArray(ArrayType),
  ]),
  ...[
    event,
    batch,
    new Int32Array(batch.buffer),
    new Uint8Array(new SharedArrayBuffer(64)),
    new DataView(batch.buffer),
  ],
  ...[
    Buffer.alloc(200_000, 255),
    new Uint8Array(addon.lwes.table),
    new Int32Array(addon.trie.resultBuffer),
    Uint16Array.of(9, 9),
  ],
];

/** Each entry is a function, its receiver and valid arguments. */
const CALLS = [
  ...['add', 'find', 'remove', 'match'].map((name) => [addon.trie[name], undefined, ['a.*']]),
  ...['clear', 'countNodes', 'countSymbols', 'copyMatches'].map((name) => [
    addon.trie[name],
    undefined,
    [new Int32Array(9)],
  ]),
  [(options) => useTrie(addon.trie.create(options)), undefined, [trieOptions]],
  [addon.lwes.validate, undefined, [event, 0, event.length]],
  [addon.lwes.index, undefined, [event, 0, event.length]],
  [addon.lwes.writeJson, undefined, [batch, Buffer.alloc(4096), 0, false]],
  [addon.json.scan, undefined, [Buffer.from('{"a":[1]}'), 0, 64, Buffer.from('\x01a'), new Int32Array(3)]],
  [addon.frames.split, undefined, [frame, new Uint8Array(8192 * 128), new Int32Array(9000)]],
  [selector.add, selector, [1, [['', ['v']]], [{ name: dfa, attribute: 'v', value: dfa }], 1]],
  [selector.run, selector, [batch, 40, new Int32Array(9000), new Int32Array(30)]],
  [selector.measureEvents, selector, [1, 1]],
  [selector.takeEvents, selector, [1, 1, Buffer.alloc(500), 0]],
  [selector.remove, selector, [1]],
  [receiver.read, receiver, [Buffer.alloc(128 * 1024)]],
  [receiver.setExtendedLinger, receiver, [true]],
  [receiver.readCounters, receiver, [new Float64Array(3)]],
  [sender.send, sender, [batch.subarray(0, 40), 0]],
  [(...args) => new addon.udp.Receiver(...args).stop(), undefined, ['127.0.0.1', 0, '', 0, 4096, 1 << 20, () => {}]],
  [(...args) => new addon.udp.Sender(...args).close(), undefined, ['127.0.0.1', receiver.getPort(), '', 0]],
];

function useTrie(handle) {
  const resultBuffer = new Int32Array(addon.trie.resultBuffer);
  resultBuffer[0] = resultBuffer[1];
  for (const text of ['a.b', '*', '', '[a>>']) for (const name of ['add', 'match', 'remove']) addon.trie[name](text);
  resultBuffer[0] = 0;
  return handle;
}

/** Replaces one value, at any depth of plain objects and arrays. */
function replaceNested(value, path, invalid) {
  const keys = Array.isArray(value) || value?.constructor === Object ? Object.keys(value) : [];
  if (path.length === 0 || keys.length === 0) return invalid;
  const key = keys[path[0] % keys.length];
  return Object.assign(Array.isArray(value) ? [...value] : { ...value }, {
    [key]: replaceNested(value[key], path.slice(1), invalid),
  });
}

const outcomes = { returned: 0, threw: 0 };
const steps = fc.tuple(
  fc.nat(CALLS.length - 1),
  fc.array(fc.nat(), { minLength: 1, maxLength: 4 }),
  fc.nat(INVALID_VALUES.length - 1),
  fc.nat(9),
);
for (const [call, path, invalid, kind] of await fc.sample(steps, {
  numRuns: 30_000,
  seed: Number(process.env.SEED ?? 9191),
})) {
  const [method, self, args] = CALLS[call];
  try {
    method.apply(
      kind === 0 ? INVALID_VALUES[invalid] : self,
      kind < 3 ? args : replaceNested(args, path, INVALID_VALUES[invalid]),
    );
    outcomes.returned++;
  } catch {
    outcomes.threw++;
  }
}
for (let attempt = 0; attempt < 2; attempt++) {
  receiver.stop();
  sender.close();
}
console.log(JSON.stringify(outcomes));

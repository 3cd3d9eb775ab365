// JSON has fewer types than the value codec. A `valueTypes` field beside `value` names the types that the JSON lost.
// It is never inside `value`, so no user data can be mistaken for it. docs/cli.md describes its format.
import { isDeepStrictEqual } from 'node:util';
import { isArrayBuffer, isDate, isMap, isRegExp, isSet, isTypedArray } from 'node:util/types';
import { isInexact } from '../../codec/exact-json.js';
import { ArgumentError, getErrorMessage } from '../../common/errors.js';
import { describeValue, isDictionary } from '../../common/validation.js';
import { stringifyValue } from '../../core/message-json.js';
import { pureEngine } from '../../engine/pure/engine.js';
import { createRecordView, EventView } from '../../lwes/view.js';

/** A type name; the types of an object's or array's members, by key; or a type name with its detail. */
export type ValueTypes = string | MemberTypes | [name: string, detail: ValueTypes];
type MemberTypes = { [key: string]: ValueTypes };
type Restorer = (json: unknown, detail: unknown) => unknown;

const TYPED_ARRAY_CLASSES = [
  Int8Array,
  Uint8Array,
  Uint8ClampedArray,
  Int16Array,
  Uint16Array,
  Int32Array,
  Uint32Array,
  Float16Array,
  Float32Array,
  Float64Array,
  BigInt64Array,
  BigUint64Array,
];
const NON_FINITE_NAMES: unknown[] = ['NaN', 'Infinity', '-Infinity'];

const addDetail = (name: string, detail: ValueTypes | undefined): ValueTypes => (detail ? [name, detail] : name);

function getMemberTypes(container: object): MemberTypes | undefined {
  let memberTypes: MemberTypes | undefined;
  const members = container as Record<string | number, unknown>;
  for (const key of Array.isArray(container) ? container.keys() : Object.keys(container)) {
    const types = getValueTypes(members[key]);
    if (types === undefined) continue;
    // Without a prototype, `__proto__` is an ordinary key.
    memberTypes ??= Object.create(null) as MemberTypes;
    memberTypes[key] = types;
  }
  return memberTypes;
}

function getTypedArrayTypes(array: NodeJS.TypedArray): ValueTypes {
  const name = Buffer.isBuffer(array) ? 'Buffer' : array[Symbol.toStringTag];
  if (!name.startsWith('Float')) return name;
  // The class implies the type of every element but negative zero.
  const zeroIndexes = [...array.keys().filter((index) => Object.is(array[index], -0))];
  return zeroIndexes.length === 0 ? name : [name, Object.fromEntries(zeroIndexes.map((index) => [index, '-0']))];
}

function getObjectTypes(value: object): ValueTypes | undefined {
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Object.prototype || Array.isArray(value)) return getMemberTypes(value);
  if (prototype === null) return addDetail('NullPrototype', getMemberTypes(value));
  if (isDate(value)) return 'Date';
  if (isTypedArray(value)) return getTypedArrayTypes(value);
  if (isArrayBuffer(value)) return 'ArrayBuffer';
  if (isMap(value)) return addDetail('Map', getMemberTypes([...value]));
  if (isSet(value)) return addDetail('Set', getMemberTypes([...value]));
  if (isRegExp(value)) return ['RegExp', String(value)];
  if (value instanceof EventView) return ['EventView', value.toRecord().toString('base64')];
  return getMemberTypes(value);
}

/** What `restoreValueTypes` needs to rebuild `value` from its JSON; undefined if the JSON is sufficient. */
export function getValueTypes(value: unknown): ValueTypes | undefined {
  switch (typeof value) {
    case 'number':
      if (Object.is(value, -0)) return '-0';
      // `parseJson` reads an integer beyond 2^53 as a bigint.
      return Number.isNaN(value) || isInexact(value) ? 'number' : undefined;
    case 'object':
      return value === null ? undefined : getObjectTypes(value);
    case 'bigint':
    case 'undefined':
      return typeof value;
    default:
      return undefined;
  }
}

/** The `valueTypes` field of `value` with a leading comma, or an empty string if it needs none. */
export function formatValueTypesField(value: unknown): string {
  const types = getValueTypes(value);
  return types === undefined ? '' : `,"valueTypes":${JSON.stringify(types)}`;
}

function assertExpected(condition: unknown, expected: string): asserts condition {
  if (!condition) throw new ArgumentError(`expected ${expected}`);
}

function restoreNumber(json: unknown): number {
  assertExpected(typeof json === 'number' || typeof json === 'bigint' || NON_FINITE_NAMES.includes(json), 'a number');
  return Number(json);
}

function restoreBigint(json: unknown): bigint {
  const isInteger = typeof json === 'string' ? /^-?\d+$/.test(json) : Number.isSafeInteger(json);
  assertExpected(isInteger || typeof json === 'bigint', 'an integer');
  return BigInt(json as string);
}

function restoreDate(json: unknown): Date {
  if (json === null) return new Date(Number.NaN);
  assertExpected(typeof json === 'string', 'null or an RFC 3339 time');
  return new Date(Temporal.Instant.from(json).epochMilliseconds);
}

/** Modifies `json`. A member that a filter has removed stays absent, unless its type is `undefined`. */
function restoreMembers(json: unknown, memberTypes: unknown): Record<string, unknown> {
  assertExpected(typeof json === 'object' && json !== null, 'an object or an array');
  assertExpected(memberTypes === undefined || isDictionary(memberTypes), 'types by key');
  const members = json as Record<string, unknown>;
  for (const [key, types] of Object.entries(memberTypes ?? {})) {
    if (Object.prototype.propertyIsEnumerable.call(members, key)) members[key] = restoreValueTypes(members[key], types);
    else if (types === 'undefined' && !Array.isArray(json)) {
      Object.defineProperty(members, key, { value: undefined, writable: true, enumerable: true, configurable: true });
    }
  }
  return members;
}

function restoreElements(json: unknown, memberTypes: unknown): unknown[] {
  assertExpected(Array.isArray(json), 'an array');
  restoreMembers(json, memberTypes);
  return json;
}

function restoreTypedArray(ArrayClass: (typeof TYPED_ARRAY_CLASSES)[number], elements: unknown[]): NodeJS.TypedArray {
  const { name } = ArrayClass;
  const restoreElement = name.startsWith('Big') ? restoreBigint : restoreNumber;
  const array = new ArrayClass(elements.length);
  for (let index = 0; index < elements.length; index++) {
    const element = restoreElement(elements[index]);
    array[index] = element;
    if (array[index] !== element && !name.startsWith('Float')) {
      throw new ArgumentError(`element ${index} (${element}) does not fit a ${name}`);
    }
  }
  return array;
}

const restoreArrayBuffer = (json: unknown): ArrayBufferLike =>
  restoreTypedArray(Uint8Array, restoreElements(json, undefined)).buffer;

function restoreMap(json: unknown, memberTypes: unknown): Map<unknown, unknown> {
  const entries = restoreElements(json, memberTypes);
  assertExpected(
    entries.every((entry) => Array.isArray(entry) && entry.length === 2),
    '[key, value] pairs',
  );
  return new Map(entries as [unknown, unknown][]);
}

function restoreRegExp(json: unknown, literal: unknown): RegExp {
  const match = typeof literal === 'string' && /^\/(.*)\/(\w*)$/s.exec(literal);
  assertExpected(match && isDeepStrictEqual(json, {}), '{}, and a /source/flags literal in valueTypes');
  return new RegExp(match[1], match[2]);
}

/** The record is the event, so an edit of the JSON would be discarded. It is rejected instead. */
function restoreEventView(json: unknown, record: unknown): EventView {
  assertExpected(typeof record === 'string', 'a base64 record in valueTypes');
  const view = createRecordView(pureEngine, Buffer.from(record, 'base64'));
  const text = JSON.stringify(json, (_key, member) => (typeof member === 'bigint' ? Number(member) : member));
  assertExpected(
    isDeepStrictEqual(JSON.parse(text), JSON.parse(stringifyValue(view))),
    'the event that valueTypes holds',
  );
  return view;
}

const RESTORERS = new Map<unknown, Restorer>([
  ['undefined', (json) => assertExpected(json === null, 'null')],
  ['-0', (json) => (restoreNumber(json) === 0 ? -0 : restoreNumber(json))],
  ['number', restoreNumber],
  ['bigint', restoreBigint],
  ['Date', restoreDate],
  ['Buffer', (json) => Buffer.from(restoreArrayBuffer(json))],
  ['ArrayBuffer', restoreArrayBuffer],
  ['Map', restoreMap],
  ['Set', (json, memberTypes) => new Set(restoreElements(json, memberTypes))],
  ['RegExp', restoreRegExp],
  ['EventView', restoreEventView],
  [
    'NullPrototype',
    (json, memberTypes) => {
      assertExpected(isDictionary(json), 'an object');
      return Object.setPrototypeOf(restoreMembers(json, memberTypes), null);
    },
  ],
  ...TYPED_ARRAY_CLASSES.map((ArrayClass): [string, Restorer] => [
    ArrayClass.name,
    (json, memberTypes) => restoreTypedArray(ArrayClass, restoreElements(json, memberTypes)),
  ]),
]);

class ValueTypeError extends ArgumentError {}

/** Rebuilds a value from its parsed JSON, which it may modify. Throws an `ArgumentError` if `types` does not fit. */
export function restoreValueTypes(json: unknown, types: unknown): unknown {
  if (types === undefined) return json;
  const [name, detail] = isDictionary(types) ? ['object', types] : Array.isArray(types) ? types : [types];
  const restore = isDictionary(types) ? restoreMembers : RESTORERS.get(name);
  if (restore === undefined) throw new ValueTypeError(`valueTypes has the unknown type ${describeValue(name)}`);
  try {
    return restore(json, detail);
  } catch (cause) {
    if (cause instanceof ValueTypeError) throw cause;
    throw new ValueTypeError(`valueTypes gives the type ${name} to ${describeValue(json)}: ${getErrorMessage(cause)}`, {
      cause,
    });
  }
}

// Creates the objects of decoders. An object literal is one allocation, whereas assigning to a computed key is a
// megamorphic store, so each frequent sequence of keys gets a function that returns a literal.

import { TokenBucket } from './token-bucket.js';

/** Returns an object that has the values at the indexes of its keys. */
export type ObjectFactory = (values: readonly unknown[]) => Record<string, unknown>;

interface Shape {
  readonly keys: readonly string[];
  readonly factory: ObjectFactory;
}

const SLOT_BITS = 10;
/** V8 stores a larger literal as a hash table. */
export const MAX_SHAPE_KEY_COUNT = 127;
/** The total length of a shape's keys, which bounds the memory of the cache. */
const MAX_SHAPE_LENGTH = 2048;
/** Keeps compilation a small part of the decoding time, however many shapes the input has. */
const MISSED_KEYS_PER_COMPILATION = 1024;
const MIN_CANDIDATE_LEAD = 32;
/** The memory of a factory apart from its keys, as a number of keys. */
const FACTORY_OVERHEAD_KEYS = 8;
const COMPILED_KEYS_PER_SECOND = 256;
/** Enough to fill a cache with typical shapes at once. */
const COMPILED_KEYS_BURST = 24 << SLOT_BITS;

/** V8's compilation cache keeps a discarded factory until it has aged, so memory is proportional to the compilation rate. */
const compilationBudget = new TokenBucket(COMPILED_KEYS_PER_SECOND, COMPILED_KEYS_BURST);

/** Adds an own property, also if `key` is `__proto__`. */
export function addProperty(object: Record<string, unknown>, key: string, value: unknown): void {
  if (key !== '__proto__') object[key] = value;
  else Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
}

/** The equivalent of an `ObjectFactory` for any `keys`. */
export function createObject(keys: readonly string[], values: readonly unknown[]): Record<string, unknown> {
  const object: Record<string, unknown> = {};
  for (let index = 0; index < values.length; index++) addProperty(object, keys[index], values[index]);
  return object;
}

/** A key enters the source only as a JSON string, which is a JavaScript string literal. */
function compileFactory(keys: readonly string[]): ObjectFactory {
  // In a literal, `"__proto__":` would set the prototype.
  const names = keys.map((key) => (key === '__proto__' ? '["__proto__"]' : JSON.stringify(key)));
  try {
    return new Function('v', `return {${names.map((name, index) => `${name}:v[${index}]`)}}`) as ObjectFactory;
  } catch (error) {
    // Node throws an EvalError under --disallow-code-generation-from-strings.
    if (!(error instanceof EvalError)) throw error;
    return (values) => createObject(keys, values);
  }
}

function startsWithKeys(keys: readonly string[], prefix: readonly string[]): boolean {
  for (let index = 0; index < prefix.length; index++) if (keys[index] !== prefix[index]) return false;
  return true;
}

/** A direct-mapped cache of factories. */
export class ShapeCache {
  private readonly shapes = new Array<Shape | undefined>(1 << SLOT_BITS).fill(undefined);
  /** For each slot, the hash of the shape that may replace its own, and by how many occurrences it leads all others. */
  private readonly candidateHashes = new Int32Array(1 << SLOT_BITS);
  private readonly candidateLeads = new Uint8ClampedArray(1 << SLOT_BITS);
  private missedKeyCount = 0;

  /** Returns the factory for the first `count` of `keys`, if they are frequent. `hash` is any int32 hash of them. */
  findFactory(keys: readonly string[], count: number, hash: number): ObjectFactory | undefined {
    const slot = Math.imul(hash, 0x9e3779b1) >>> (32 - SLOT_BITS);
    const shape = this.shapes[slot];
    if (shape === undefined || shape.keys.length !== count || !startsWithKeys(keys, shape.keys)) {
      if (this.recordMiss(slot, count, hash)) this.addShape(slot, keys.slice(0, count));
      return undefined;
    }
    this.candidateLeads[slot]--;
    return shape.factory;
  }

  /** A majority vote, so that shapes that share a slot do not keep replacing each other. Returns whether `hash` won. */
  private recordMiss(slot: number, keyCount: number, hash: number): boolean {
    const { candidateHashes, candidateLeads } = this;
    this.missedKeyCount = Math.min(this.missedKeyCount + keyCount, MISSED_KEYS_PER_COMPILATION);
    if (candidateLeads[slot] === 0) candidateHashes[slot] = hash;
    candidateLeads[slot] += candidateHashes[slot] === hash ? 1 : -1;
    const isLeading = candidateHashes[slot] === hash && candidateLeads[slot] >= MIN_CANDIDATE_LEAD;
    return isLeading && this.missedKeyCount === MISSED_KEYS_PER_COMPILATION;
  }

  private addShape(slot: number, keys: string[]): void {
    this.missedKeyCount = this.candidateLeads[slot] = 0;
    if (keys.length > MAX_SHAPE_KEY_COUNT || keys.reduce((sum, key) => sum + key.length, 0) > MAX_SHAPE_LENGTH) return;
    compilationBudget.refill();
    if (compilationBudget.tokenCount <= 0) return;
    compilationBudget.tokenCount -= FACTORY_OVERHEAD_KEYS + keys.length;
    this.shapes[slot] = { keys, factory: compileFactory(keys) };
  }
}

import { EventEmitter } from 'node:events';
import { types } from 'node:util';
import { copyRange } from '../../codec/byte-sink.js';
import { copyString, getStringSize, isSliceable, SLICE_BYTES } from '../../codec/strings.js';
import { LazyPayload } from '../../common/lazy-payload.js';
import {
  FIELD_BYTES,
  getPrimitiveSize,
  getPropertySize,
  HASH_ENTRY_BYTES,
  LAZY_PAYLOAD_BYTES,
  OBJECT_BYTES,
  VIEW_BYTES,
} from '../heap-sizes.js';
import type { SizeEstimator } from '../size-estimator.js';

/** Up to this many objects, a linear search finds a repeated one faster than a Map does. */
const MAX_LINEAR_SEARCH = 16;
/** Matches the source of a constructor whose instances have native state or private members, transpiled or not. */
const HIDDEN_STATE = /\[native code\]|\.#[\p{ID_Start}$_]|classPrivateField|__private/u;

type Properties = Record<string, unknown>;

const copyablePrototypes = new WeakMap<object, boolean>();

/** Whether own properties are all the state of an object with this `prototype`. */
function isCopyable(prototype: object | null): boolean {
  if (prototype === null) return true;
  return copyablePrototypes.getOrInsertComputed(prototype, () => {
    if (prototype === EventEmitter.prototype || Symbol.toStringTag in prototype) return false;
    const owner = Object.getOwnPropertyDescriptor(prototype, 'constructor')?.value;
    const source = typeof owner === 'function' ? Function.prototype.toString.call(owner) : '';
    const isStatelessBuiltIn = /^function (Object|\w*Error)\(\) \{ \[native code\]/.test(source);
    return (isStatelessBuiltIn || !HIDDEN_STATE.test(source)) && isCopyable(Object.getPrototypeOf(prototype));
  });
}

/**
 * Makes one deep copy and measures it. Prototypes, cycles and repeated references are preserved. What cannot be copied
 * is shared: functions, event emitters, and objects with native state or private members.
 */
export class ValueCopier {
  /** The copy is incomplete if this exceeds `maxBytes`. */
  sizeBytes = 0;
  /** Whether the copy may keep more than `sizeBytes` alive. A compacting copy does not. */
  needsCompaction = false;
  private root: object | undefined = undefined;
  private rootCopy: object | undefined = undefined;
  /** The objects below the root, and at the same indexes their copies. */
  private sources: object[] | undefined = undefined;
  private copies: object[] | undefined = undefined;
  private copiesBySource: Map<object, object> | undefined = undefined;

  /** With `estimator`, the copy is compacting: its strings and bytes own their memory, and shared objects are measured. */
  constructor(
    private readonly maxBytes = Infinity,
    private readonly estimator: SizeEstimator | undefined = undefined,
  ) {}

  /** Throws what a getter or proxy in `value` throws. */
  copy<T>(value: T): T {
    if (typeof value !== 'object' || value === null) return this.copyMember(value) as T;
    // Most values are plain objects, which skip the type tests of `copyShallow` and `copyMembers`.
    const isPlain = Object.getPrototypeOf(value) === Object.prototype && !Array.isArray(value);
    const copy = isPlain ? { ...value } : this.copyShallow(value);
    this.root = value;
    this.rootCopy = copy;
    if (isPlain) {
      this.sizeBytes += OBJECT_BYTES;
      this.copyProperties(copy as Properties);
    } else this.copyMembers(value, copy);
    // Breadth first, so that depth cannot overflow the stack.
    const { sources, copies } = this;
    if (sources === undefined || copies === undefined) return copy as T;
    for (let index = 0; index < sources.length && this.sizeBytes <= this.maxBytes; index++) {
      this.copyMembers(sources[index], copies[index]);
    }
    return copy as T;
  }

  private copyMember(member: unknown): unknown {
    if (typeof member === 'object') return member === null ? null : this.getCopy(member);
    if (typeof member !== 'string') {
      this.sizeBytes += getPrimitiveSize(member);
      return member;
    }
    if (this.estimator === undefined) {
      this.sizeBytes += getPrimitiveSize(member);
      this.needsCompaction ||= isSliceable(member);
      return member;
    }
    this.sizeBytes += getStringSize(member) + (isSliceable(member) ? SLICE_BYTES : 0);
    return copyString(member);
  }

  private getCopy(source: object): object {
    if (source === this.root) return this.rootCopy as object;
    if (this.sources === undefined || this.copies === undefined) {
      const copy = this.copyShallow(source);
      this.sources = [source];
      this.copies = [copy];
      return copy;
    }
    const { sources, copies } = this;
    if (sources.length > MAX_LINEAR_SEARCH) {
      this.copiesBySource ??= new Map(sources.map((object, index) => [object, copies[index]]));
      const earlierCopy = this.copiesBySource.get(source);
      if (earlierCopy !== undefined) return earlierCopy;
    } else if (sources.includes(source)) return copies[sources.indexOf(source)];
    const copy = this.copyShallow(source);
    sources.push(source);
    copies.push(copy);
    this.copiesBySource?.set(source, copy);
    return copy;
  }

  /** Adds `sizeBytes`, and returns whether the total is within `maxBytes`. */
  private tryReserve(sizeBytes: number): boolean {
    this.sizeBytes += sizeBytes;
    return this.sizeBytes <= this.maxBytes;
  }

  /** Returns a copy whose members are still those of `source`, or `source` itself if it is not copied. */
  private copyShallow(source: object): object {
    if (Array.isArray(source)) {
      return this.tryReserve(OBJECT_BYTES + source.length * FIELD_BYTES) ? source.slice() : source;
    }
    if (!this.tryReserve(OBJECT_BYTES)) return source;
    const prototype = Object.getPrototypeOf(source);
    return prototype === Object.prototype ? { ...source } : this.copyInstance(source, prototype);
  }

  private copyInstance(source: object, prototype: object | null): object {
    if (ArrayBuffer.isView(source)) {
      return this.tryReserve(VIEW_BYTES + source.byteLength) ? this.copyView(source) : source;
    }
    if (source instanceof LazyPayload) {
      return this.tryReserve(LAZY_PAYLOAD_BYTES + source.recordLength) ? this.copyPayload(source) : source;
    }
    if (isCopyable(prototype)) {
      return Error.isError(source) ? copyError(source) : Object.setPrototypeOf({ ...source }, prototype);
    }
    // By class name, so that those of another realm are copied and subclasses are not.
    const className = prototype?.constructor?.name;
    if (className === 'Date' && types.isDate(source)) return new Date(source.getTime());
    if (className === 'Map' && types.isMap(source)) return new Map();
    if (className === 'Set' && types.isSet(source)) return new Set();
    if (className === 'RegExp' && types.isRegExp(source)) {
      return new RegExp(this.copyMember(source.source) as string, source.flags);
    }
    if (types.isArrayBuffer(source)) return this.tryReserve(VIEW_BYTES + source.byteLength) ? source.slice(0) : source;
    // As an element, an instance that many values share is charged once.
    if (this.estimator) this.sizeBytes += this.estimator.estimateSize([source]);
    else this.needsCompaction = true;
    return source;
  }

  private copyPayload(source: LazyPayload): LazyPayload {
    const copy = source.clone();
    if (this.estimator === undefined) this.needsCompaction = true;
    else copy.compact();
    return copy;
  }

  private copyView(source: ArrayBufferView): object {
    // A compacting copy replaces a private one, so it can take over a backing store that is no larger than its view.
    if (this.estimator !== undefined && source.byteLength === source.buffer.byteLength) return source;
    const isBuffer = Buffer.isBuffer(source);
    if (isBuffer && this.estimator === undefined) {
      this.needsCompaction ||= source.length < Buffer.poolSize;
      return copyRange(source, 0, source.length);
    }
    const { buffer } = new Uint8Array(source.buffer, source.byteOffset, source.byteLength).slice();
    if (isBuffer) return Buffer.from(buffer);
    return types.isTypedArray(source) ? new globalThis[source[Symbol.toStringTag]](buffer) : new DataView(buffer);
  }

  private copyMembers(source: object, copy: object): void {
    if (copy === source) return;
    if (Array.isArray(copy)) {
      for (let index = 0; index < copy.length; index++) {
        const element = copy[index];
        if (typeof element !== 'number' && element !== undefined) copy[index] = this.copyMember(element);
      }
    } else if (copy instanceof Map) {
      this.sizeBytes += (source as Map<unknown, unknown>).size * HASH_ENTRY_BYTES;
      for (const [key, member] of source as typeof copy) copy.set(this.copyMember(key), this.copyMember(member));
    } else if (copy instanceof Set) {
      this.sizeBytes += (source as Set<unknown>).size * HASH_ENTRY_BYTES;
      for (const member of source as typeof copy) copy.add(this.copyMember(member));
    } else if (copy instanceof Error) {
      const properties = copy as unknown as Properties;
      for (const key of Object.getOwnPropertyNames(copy)) properties[key] = this.copyMember(properties[key]);
    } else if (!ArrayBuffer.isView(copy)) this.copyProperties(copy as Properties);
  }

  private copyProperties(copy: Properties): void {
    let index = 0;
    for (const key in copy) {
      // biome-ignore lint/suspicious/noPrototypeBuiltins: inside for-in, V8 optimizes this form away.
      if (!Object.prototype.hasOwnProperty.call(copy, key)) continue;
      this.sizeBytes += getPropertySize(key, index++);
      const member = copy[key];
      const memberCopy = this.copyMember(member);
      if (typeof member === 'object' || this.estimator !== undefined) copy[key] = memberCopy;
    }
  }
}

/** A native error whose own properties, `stack` included, are data properties with the values of those of `source`. */
function copyError(source: Error): Error {
  // Captured frames would keep their receivers alive, and through the copier the source.
  const { stackTraceLimit } = Error;
  Reflect.set(Error, 'stackTraceLimit', 0);
  const copy = Object.setPrototypeOf(new Error(), Object.getPrototypeOf(source));
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  delete copy.stack;
  for (const key of Reflect.ownKeys(source)) {
    const enumerable = Object.prototype.propertyIsEnumerable.call(source, key);
    Object.defineProperty(copy, key, {
      value: Reflect.get(source, key),
      enumerable,
      writable: true,
      configurable: true,
    });
  }
  return copy;
}

export const copyValue = <T>(value: T): T =>
  typeof value === 'object' && value !== null ? new ValueCopier().copy(value) : value;

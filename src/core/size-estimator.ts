import { types } from 'node:util';
import { copyString, getStringSize, internString, MAX_INTERNED_LENGTH } from '../codec/strings.js';
import { LazyPayload } from '../common/lazy-payload.js';
import {
  FIELD_BYTES,
  getPrimitiveSize,
  getPropertySize,
  HASH_ENTRY_BYTES,
  LAZY_PAYLOAD_BYTES,
  OBJECT_BYTES,
  VIEW_BYTES,
} from './heap-sizes.js';
import { type Message, NO_HEADERS } from './message.js';

/** A Message, its timestamp and its queue entry. */
const MESSAGE_BYTES = 128;
/** Ends the traversal of a graph that getters generate without end. */
const MAX_OBJECT_COUNT = 1 << 21;

/**
 * Estimates the bytes that the items of one queue keep alive. It first releases what an item pins needlessly, where no
 * holder can observe that: the source of a sliced string, and the slab of an LWES view. It never throws.
 *
 * Memory that items share is charged once: a class instance inside a value, and the backing store of partial views,
 * such as Node's Buffer pool. The unused part of a backing store is charged to the item that introduces the next one.
 */
export class SizeEstimator {
  private readonly chargedObjects = new WeakSet<object>();
  /** The bytes of the latest backing store that no view has been charged for. */
  private unchargedBytes = 0;
  /** The objects found in the current value, in traversal order. */
  private foundObjects: Set<object> | undefined = undefined;

  /** The size of `message` with its topic, value, headers and type. */
  estimateMessageSize(message: Message): number {
    const { topic, value, headers, type, sender } = message;
    let size = MESSAGE_BYTES + this.measureProperty(message, 'topic', topic);
    size += typeof value === 'string' ? this.measureProperty(message, 'value', value) : this.estimateSize(value);
    if (headers !== NO_HEADERS) size += this.estimateSize(headers);
    if (type !== undefined) size += this.measureProperty(message, 'type', type);
    if (sender !== undefined && !this.chargedObjects.has(sender)) {
      this.chargedObjects.add(sender);
      size += this.estimateSize(sender);
    }
    return size;
  }

  estimateSize(value: unknown): number {
    if (typeof value !== 'object' || value === null) return this.measureMember(value);
    // A getter in `value` may publish, and so call this method again.
    const outerObjects = this.foundObjects;
    this.foundObjects = undefined;
    let size = this.tryMeasureObject(value);
    for (const object of (this.foundObjects as Set<object> | undefined) ?? []) {
      if (object !== value) size += this.tryMeasureObject(object);
    }
    this.foundObjects = outerObjects;
    return size;
  }

  /** Call when the queue becomes empty, so that no item is charged for a backing store that has left it. */
  reset(): void {
    this.unchargedBytes = 0;
  }

  private tryMeasureObject(object: object): number {
    try {
      return this.measureObject(object);
    } catch {
      // A getter or a proxy threw. The consumer that reads the value gets that error.
      return OBJECT_BYTES;
    }
  }

  /** The size of `object` and its primitive members. Members that are objects are added to `foundObjects`. */
  private measureObject(object: object): number {
    if (Array.isArray(object)) return this.measureArray(object);
    if (Object.getPrototypeOf(object) === Object.prototype) return this.measureProperties(object);
    if (ArrayBuffer.isView(object)) return this.measureView(object);
    if (object instanceof LazyPayload) return LAZY_PAYLOAD_BYTES + object.compact();
    if (types.isAnyArrayBuffer(object)) return VIEW_BYTES + object.byteLength;
    let size = this.measureProperties(object);
    if (types.isMap(object)) {
      for (const [key, member] of object) {
        size += HASH_ENTRY_BYTES + this.measureMember(key) + this.measureMember(member);
      }
    } else if (types.isSet(object)) {
      for (const member of object) size += HASH_ENTRY_BYTES + this.measureMember(member);
    } else if (Error.isError(object)) {
      for (const key of ['message', 'stack', 'cause'] as const) size += this.measureProperty(object, key, object[key]);
    } else if (types.isRegExp(object)) size += this.measureMember(object.source);
    else if (object instanceof Blob) size += object.size;
    return size;
  }

  private measureArray(array: unknown[]): number {
    const { length } = array;
    let size = OBJECT_BYTES + length * FIELD_BYTES;
    for (let index = 0; index < length; index++) {
      const element = array[index];
      if (typeof element === 'number') continue;
      // The length of a sparse array says nothing about its size.
      if (element === undefined && !(index in array)) return this.measureProperties(array);
      size += this.measureProperty(array, index, element);
    }
    return size;
  }

  private measureProperties(object: object): number {
    let size = OBJECT_BYTES;
    let index = 0;
    for (const key in object) {
      size += getPropertySize(key, index++);
      size += this.measureProperty(object, key, (object as Record<string, unknown>)[key]);
    }
    return size;
  }

  /** As `measureMember`, and replaces a string that is too long to intern with a copy, if `key` is a data property. */
  private measureProperty(owner: object, key: string | number, member: unknown): number {
    if (typeof member === 'string' && member.length > MAX_INTERNED_LENGTH && !types.isProxy(owner)) {
      if (Object.getOwnPropertyDescriptor(owner, key)?.writable) Reflect.set(owner, key, copyString(member));
    }
    return this.measureMember(member);
  }

  private measureMember(member: unknown): number {
    if (typeof member === 'string') {
      if (member.length <= MAX_INTERNED_LENGTH) internString(member);
      return getStringSize(member);
    }
    if (typeof member === 'object' && member !== null) this.addObject(member);
    return getPrimitiveSize(member);
  }

  private addObject(object: object): void {
    if (isClassInstance(object)) {
      // It may be a service, such as a socket, that every message refers to and that reaches much of the heap.
      if (this.chargedObjects.has(object)) return;
      this.chargedObjects.add(object);
    }
    this.foundObjects ??= new Set();
    if (this.foundObjects.size < MAX_OBJECT_COUNT) this.foundObjects.add(object);
  }

  private measureView({ buffer, byteLength }: ArrayBufferView): number {
    if (byteLength * 2 > buffer.byteLength) return VIEW_BYTES + buffer.byteLength;
    let size = VIEW_BYTES + byteLength;
    if (!this.chargedObjects.has(buffer)) {
      this.chargedObjects.add(buffer);
      size += this.unchargedBytes;
      this.unchargedBytes = buffer.byteLength;
    }
    this.unchargedBytes = Math.max(0, this.unchargedBytes - byteLength);
    return size;
  }
}

function isClassInstance(object: object): boolean {
  const prototype = Object.getPrototypeOf(object);
  if (prototype === Object.prototype || prototype === Array.prototype || prototype === Date.prototype) return false;
  return !ArrayBuffer.isView(object);
}

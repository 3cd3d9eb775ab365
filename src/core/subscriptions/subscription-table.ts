import { AddressIndex } from '../../address/address-index.js';
import { type AddressLimits, parseAddress } from '../../address/syntax.js';
import type { Engine } from '../../engine/engine.js';
import type { Consumer } from './consumer.js';

/** The consumers of one kind, indexed for matching and by pattern string. */
export class SubscriptionTable {
  private readonly index: AddressIndex<Consumer>;
  /** Built by the first `endAll`, so that programs which never call it do not maintain it. */
  private byPattern: Map<string, Set<Consumer>> | undefined = undefined;

  constructor(engine: Engine, limits: AddressLimits) {
    this.index = new AddressIndex(engine, limits);
  }

  get size(): number {
    return this.index.size;
  }

  get nodeCount(): number {
    return this.index.nodeCount;
  }

  /** Throws if its pattern is malformed or exceeds a limit. */
  add(consumer: Consumer): void {
    consumer.id = this.index.add(consumer.pattern, consumer);
    if (this.byPattern) addByPattern(this.byPattern, consumer);
  }

  remove(consumer: Consumer): void {
    this.index.remove(consumer.id);
    const consumers = this.byPattern?.get(consumer.pattern);
    if (consumers?.delete(consumer) && consumers.size === 0) this.byPattern?.delete(consumer.pattern);
  }

  /** Returns the matching consumers, oldest first. Throws if `address` is malformed or exceeds a limit. */
  match(address: string): readonly Consumer[] {
    return this.index.match(address);
  }

  /** Ends the consumers with exactly this `pattern`. Returns whether there were any. */
  endAll(pattern: string): boolean {
    if (!this.byPattern) {
      this.byPattern = new Map();
      for (const consumer of this) addByPattern(this.byPattern, consumer);
    }
    const consumers = this.byPattern.get(pattern);
    if (!consumers) parseAddress(pattern, this.index.syntax);
    for (const consumer of [...(consumers ?? [])]) consumer.end('unsubscribed');
    return consumers !== undefined;
  }

  [Symbol.iterator](): Iterator<Consumer> {
    return this.index.values();
  }
}

function addByPattern(byPattern: Map<string, Set<Consumer>>, consumer: Consumer): void {
  byPattern.getOrInsertComputed(consumer.pattern, () => new Set()).add(consumer);
}

// Retains messages for `read`, `history` and replay. Undeclared topics keep a last value in a bounded cache (last-values.ts).
// Declared topics keep an encoded history (declarations.ts), which a store can persist (persistence.ts).

import { parseAddress } from '../../address/syntax.js';
import { checkInteger } from '../../common/validation.js';
import type { Engine } from '../../engine/engine.js';
import { createMessage, type Message, NO_HEADERS, timestamp } from '../message.js';
import type { Settings } from '../options.js';
import { NONE } from './columns.js';
import { Declarations } from './declarations.js';
import { DeclaredTopic, type Policy } from './declared-topic.js';
import { decodeMessage, EntryEncoder, isShared } from './entries.js';
import { type LastValue, LastValues } from './last-values.js';
import type { Meta } from './meta.js';
import type { Entry, PersistentStore } from './persistence.js';
import { NO_REPLAY, Replay } from './replay.js';
import { ReplayOrder } from './replay-order.js';
import { RetainedCursor } from './retained-cursor.js';
import { decodeSnapshot } from './snapshot.js';
import { TopicFinder } from './topic-finder.js';
import { getPatternShape, getTopicKey } from './topic-key.js';

export interface RetentionStats {
  declaredTopics: number;
  /** Undeclared topics whose last value is retained. */
  lastValues: number;
  /** The estimated size of those values, with their topics and headers. */
  lastValueBytes: number;
  /** Last values evicted by `maxLastValues` or `maxLastValueBytes`. */
  evicted: number;
  /** Messages from other nodes that were delivered but could not be retained. */
  missed: number;
}

/** A validated declaration that takes effect when `apply` is called. */
export interface PreparedDeclaration {
  readonly meta: Meta;
  apply(declaredAt: number, local: boolean): void;
}

/** The entries of one declared topic that a replay holds, oldest first. */
interface History {
  readonly topic: string;
  readonly entries: Entry[];
}

/** Called at most once, after the `topics` option has been validated. */
export type OpenStore = (directory: string) => PersistentStore;

type MetaListener = (address: string, createMetaMessage: () => Message) => void;

/** The retained messages and declarations of one router. */
export class Retention {
  readonly lastValues: LastValues | undefined;
  readonly store: PersistentStore | undefined;
  private readonly declarations: Declarations;
  private readonly encoder: EntryEncoder;
  private readonly finder: TopicFinder;
  /** Incremented by each `openCursor`. */
  private epoch = 0;
  private missedCount = 0;
  private lastMissError: unknown = undefined;

  /** `onInheritedMeta` is called for each topic that a pattern declares, at its first message. */
  constructor(
    private readonly engine: Engine,
    private readonly settings: Settings,
    private readonly onInheritedMeta: MetaListener,
    openStore: OpenStore,
  ) {
    this.lastValues = settings.retain > 0 ? new LastValues(settings, engine.trie.hash) : undefined;
    this.encoder = new EntryEncoder(settings.maxMessageBytes);
    this.declarations = new Declarations(engine, settings, this.encoder);
    this.finder = new TopicFinder(engine, settings.limits, this.declarations);
    this.store = settings.store === undefined ? undefined : openStore(settings.store);
    try {
      this.declarations.start(this.store);
    } catch (error) {
      this.store?.close().catch(settings.report);
      throw error;
    }
  }

  findPolicy(address: string): Policy | undefined {
    return this.declarations.findPolicy(address);
  }

  /** Returns undefined if `policy` retains nothing. Throws if the value cannot be encoded or the store is failing. */
  createEntry(policy: Policy, message: Message, local = false): Entry | undefined {
    if (policy.retain === 0) return undefined;
    if (policy.persistent) this.store?.checkWritable();
    return this.encoder.encodeMessage(message, local);
  }

  /** The meta that the topic inherits from a pattern, or undefined if it has been sent to other nodes. */
  getUnsharedMeta(policy: Policy, address: string): Message | undefined {
    const existing = this.findTopic(policy, address);
    if (existing && !(existing.local && existing.inherited)) return undefined;
    return this.createMetaMessage({ address, meta: policy.meta, declaredAt: timestamp() }, false);
  }

  append(policy: Policy, address: string, entry: Entry, local: boolean): DeclaredTopic {
    const existing = this.findTopic(policy, address);
    if (existing) {
      if (existing.local && existing.inherited && !local) this.declarations.share(existing);
      existing.push(entry, this.epoch);
      return existing;
    }
    this.lastValues?.delete(getTopicKey(address));
    const topic = this.declarations.inherit(address, policy, local);
    topic.push(entry, this.epoch);
    this.onInheritedMeta(address, () => this.createMetaMessage(topic, false));
    return topic;
  }

  /** A failing store throws the same error for every message, and it is reported once. */
  countMissed(error: unknown, message: Message): void {
    this.missedCount++;
    if (error !== this.lastMissError) this.settings.report(error, { message });
    this.lastMissError = error;
  }

  prepareDeclaration(address: string, meta: Meta): PreparedDeclaration {
    const previous = this.findPolicy(address);
    const policy = this.declarations.createPolicy(address, previous?.meta, meta);
    if (policy.persistent && !previous?.persistent) this.store?.checkWritable();
    const key = getTopicKey(address);
    const slot = this.lastValues?.findSlot(key) ?? NONE;
    const epoch = this.lastValues?.getEpoch(slot) ?? 0;
    const last = this.lastValues?.readMessage(slot);
    const first = last && this.createEntry(policy, last, this.lastValues?.isLocal(slot));
    return {
      meta: policy.meta,
      apply: (declaredAt, local) => {
        this.lastValues?.delete(key);
        const topic = this.declarations.declare(address, policy, declaredAt, local);
        if (first) topic.push(first, epoch);
      },
    };
  }

  readMeta(address: string): Meta | undefined {
    this.parseTopicKey(address);
    return this.findPolicy(address)?.meta;
  }

  /** Newest first. */
  readHistory(address: string, count: number): Message[] {
    if (count !== Infinity) checkInteger('count', count, 0);
    const key = this.parseTopicKey(address);
    const entries = this.declarations.topics.get(key)?.getNewestEntries(count);
    if (entries) return entries.reverse().map((entry) => decodeMessage(key, entry));
    const last = count > 0 ? this.lastValues?.readMessage(this.lastValues.findSlot(key)) : undefined;
    return last ? [last] : [];
  }

  clear(address: string, withMeta: boolean): boolean {
    const key = this.parseTopicKey(address);
    const topic = this.declarations.topics.get(key);
    if (!topic) return this.lastValues?.delete(key) ?? false;
    if (withMeta || topic.inherited) {
      this.declarations.remove(topic);
      return true;
    }
    const hadValues = topic.length > 0;
    topic.restore([], topic.next);
    topic.stored?.markCleared();
    return hadValues;
  }

  /**
   * The replay for a subscription whose `replay` option is `extent`. By default, the last value of each declared topic.
   */
  replay(pattern: string, extent?: true | number): Replay {
    if (extent === undefined && this.declarations.topics.size === 0) return NO_REPLAY;
    const order = this.collectHistories(pattern, Number(extent ?? 1));
    const { lastValues } = this;
    if (extent !== undefined && lastValues !== undefined) {
      for (const slot of this.finder.findSlots(pattern, lastValues)) order.add(lastValues.getLastValue(slot));
    }
    return new Replay(this.generateMessages(order, false), order.isEmpty);
  }

  /** The replay for another node: up to `count` values of each declared topic, without the `local` ones. */
  replayShared(pattern: string, count: number): Replay {
    const order = this.collectHistories(pattern, count);
    return new Replay(this.generateMessages(order, true), order.isEmpty);
  }

  replayMeta(pattern: string, forOtherNodes = false): Replay {
    type Declaration = { key: string } & Pick<DeclaredTopic, 'address' | 'metaSnapshot' | 'declaredAt'>;
    const order = new ReplayOrder<Declaration>(({ key }) => key);
    for (const { key, address, metaSnapshot, declaredAt, local } of this.finder.findDeclaredTopics(pattern)) {
      if (!forOtherNodes || !local) order.add({ key, address, metaSnapshot, declaredAt });
    }
    const toMessage = ({ address, metaSnapshot, declaredAt }: Declaration) =>
      this.createMetaMessage({ address, meta: decodeSnapshot(metaSnapshot) as Meta, declaredAt }, true);
    return new Replay(order.drain().map(toMessage), order.isEmpty);
  }

  /** Opens a cursor over the last values of the topics that match any of `patterns`. Throws if one is invalid. */
  openCursor(patterns: readonly string[]): RetainedCursor {
    const { limits } = this.settings;
    const shapes = patterns.map((pattern) => getPatternShape(pattern, limits));
    const matcher = this.engine.trie.create(limits);
    for (const pattern of patterns) matcher.add(pattern);
    const cursor = new RetainedCursor(matcher, shapes, this.epoch++, this.declarations, this.lastValues);
    if (this.lastValues) this.lastValues.epoch = this.epoch;
    return cursor;
  }

  stats(): RetentionStats {
    const { size = 0, bytes = 0, evicted = 0 } = this.lastValues ?? {};
    const declaredTopics = this.declarations.topics.size;
    return { declaredTopics, lastValues: size, lastValueBytes: bytes, evicted, missed: this.missedCount };
  }

  private collectHistories(pattern: string, count: number): ReplayOrder<History | LastValue> {
    const order = new ReplayOrder<History | LastValue>(({ topic }) => topic);
    for (const topic of this.finder.findDeclaredTopics(pattern)) {
      if (topic.length > 0) order.add({ topic: topic.key, entries: topic.getNewestEntries(count) });
    }
    return order;
  }

  private *generateMessages(order: ReplayOrder<History | LastValue>, sharedOnly: boolean): Generator<Message> {
    for (const item of order.drain()) {
      if (!('entries' in item)) yield (this.lastValues as LastValues).toMessage(item);
      else for (const entry of item.entries) if (!sharedOnly || isShared(entry)) yield decodeMessage(item.topic, entry);
    }
  }

  private findTopic(policy: Policy, address: string): DeclaredTopic | undefined {
    return policy instanceof DeclaredTopic ? policy : this.declarations.topics.get(getTopicKey(address));
  }

  private createMetaMessage(
    { address, meta, declaredAt }: Pick<DeclaredTopic, 'address' | 'meta' | 'declaredAt'>,
    retained: boolean,
  ): Message {
    return createMessage(address, meta, declaredAt, NO_HEADERS, retained, undefined, this.settings.sender);
  }

  private parseTopicKey(address: string): string {
    parseAddress(address, this.settings.limits);
    return getTopicKey(address);
  }
}

import { AddressIndex } from '../../address/address-index.js';
import { checkAddress } from '../../address/syntax.js';
import { copyString } from '../../codec/strings.js';
import { describeValue } from '../../common/validation.js';
import type { Engine } from '../../engine/engine.js';
import { timestamp } from '../message.js';
import type { Settings } from '../options.js';
import { DeclaredTopic, Policy } from './declared-topic.js';
import type { EntryEncoder } from './entries.js';
import { checkMeta, type Meta, mergeMeta } from './meta.js';
import { NameTree } from './name-tree.js';
import type { PersistentStore } from './persistence.js';
import { snapshotToString } from './snapshot.js';
import { StoreError } from './store-error.js';
import { getPatternShape, getTopicKey, hasWildcards } from './topic-key.js';

type Origin = Pick<DeclaredTopic, 'address' | 'declaredAt' | 'inherited' | 'local'>;

/** The declared topics, and the patterns of the `topics` option that declare more. */
export class Declarations {
  readonly topics = new NameTree<DeclaredTopic>((topic) => topic.key);
  /** The same topics, for iteration that continues while topics are added and removed. */
  readonly allTopics = new Set<DeclaredTopic>();
  private store: PersistentStore | undefined = undefined;
  private patternPolicies: AddressIndex<Policy> | undefined = undefined;
  private readonly exactDeclarations: [string, Meta][] = [];

  /** Validates the `topics` option without accessing the store. */
  constructor(
    engine: Engine,
    private readonly settings: Settings,
    private readonly encoder: EntryEncoder,
  ) {
    for (const [key, meta] of Object.entries(settings.topics)) {
      const isPattern = hasWildcards(getPatternShape(key, settings.limits));
      const policy = this.createPolicy(key, undefined, meta);
      if (!isPattern) this.exactDeclarations.push([key, meta]);
      else {
        this.patternPolicies ??= new AddressIndex(engine, settings.limits);
        this.patternPolicies.add(key, policy);
      }
    }
  }

  /** Loads the stored topics, then applies the `topics` option to them. */
  start(store: PersistentStore | undefined): void {
    this.store = store;
    const stored = store?.load(({ declaration, entries, next }) => {
      const { address, retain, metaSnapshot } = declaration;
      // The limits may be lower than when it was stored.
      checkAddress(address, this.settings.limits);
      const topic = this.add(address);
      topic.setPolicy({ retain, metaSnapshot, persistent: true }).restore(entries, next);
      topic.declaredAt = declaration.declaredAt;
      topic.inherited = declaration.inherited;
      topic.local = declaration.local === true;
      return topic;
    });
    this.reapplyPatterns(stored ?? []);
    for (const [address, meta] of this.exactDeclarations) {
      const previous = this.topics.get(getTopicKey(address))?.meta;
      this.declare(address, this.createPolicy(address, previous, meta), timestamp(), false);
    }
  }

  /** Returns the declared topic at `address`, or else the policy of the first pattern that matches it. */
  findPolicy(address: string): Policy | undefined {
    return (
      (this.topics.size > 0 ? this.topics.get(getTopicKey(address)) : undefined) ??
      this.patternPolicies?.match(address)[0]
    );
  }

  /** Merges `newMeta` into `previous`, and throws if the result is invalid. Has no side effects. */
  createPolicy(address: string, previous: Meta | undefined, newMeta: Meta): Policy {
    checkMeta(address, newMeta);
    const meta = mergeMeta(previous, newMeta);
    const { persistent = false, retain = persistent ? 1 : this.settings.retain } = meta;
    if (persistent && this.settings.store === undefined) {
      const reason = `${describeValue(address)} is declared persistent, but the router has no store`;
      throw new StoreError('missing', `${reason}; pass a directory as createRouter({ store })`);
    }
    return new Policy().setPolicy({
      retain,
      persistent,
      metaSnapshot: snapshotToString(this.encoder.encodeValue(address, meta)),
    });
  }

  /** Declares or redeclares the topic at the exact `address`. */
  declare(address: string, policy: Policy, declaredAt: number, local: boolean): DeclaredTopic {
    const topic = this.topics.get(getTopicKey(address)) ?? this.add(address);
    return this.apply(topic, policy, { address, declaredAt, inherited: false, local });
  }

  /** Declares a new topic with the `policy` of a matching pattern. */
  inherit(address: string, policy: Policy, local: boolean): DeclaredTopic {
    return this.apply(this.add(address), policy, { address, declaredAt: timestamp(), inherited: true, local });
  }

  /** Allows the meta of `topic` to be sent to other nodes. */
  share(topic: DeclaredTopic): void {
    topic.local = false;
    topic.stored?.markRedeclared();
  }

  remove(topic: DeclaredTopic): void {
    this.topics.remove(topic.key);
    this.allTopics.delete(topic);
    this.removeFromStore(topic);
  }

  private apply(
    topic: DeclaredTopic,
    policy: Policy,
    { address, declaredAt, inherited, local }: Origin,
  ): DeclaredTopic {
    const isSame = topic.metaSnapshot === policy.metaSnapshot && topic.inherited === inherited;
    const isSameOnDisk = isSame && topic.retain === policy.retain && topic.address === address && topic.local === local;
    topic.setPolicy(policy);
    if (topic.address !== address) topic.address = copyString(address);
    topic.declaredAt = declaredAt;
    topic.inherited = inherited;
    topic.local = local;
    if (!topic.persistent) this.removeFromStore(topic);
    else if (!topic.stored) this.store?.add(topic);
    else if (!isSameOnDisk) topic.stored.markRedeclared();
    return topic;
  }

  /**
   * Applies the current patterns to the stored topics that a pattern declared. Most share their meta, so each merged
   * policy is computed once.
   */
  private reapplyPatterns(stored: DeclaredTopic[]): void {
    const exactKeys = new Set(this.exactDeclarations.map(([address]) => getTopicKey(address)));
    const mergedPolicies = new Map<Policy, Map<string, Policy>>();
    const declaredAt = timestamp();
    for (const topic of stored) {
      const { key, address, metaSnapshot } = topic;
      const rule = topic.inherited && !exactKeys.has(key) && this.patternPolicies?.match(address)[0];
      if (!rule) continue;
      const byMeta = mergedPolicies.getOrInsertComputed(rule, () => new Map());
      const policy = byMeta.getOrInsertComputed(metaSnapshot, () => this.createPolicy(address, topic.meta, rule.meta));
      this.apply(topic, policy, { address, declaredAt, inherited: true, local: topic.local });
    }
  }

  private add(address: string): DeclaredTopic {
    const ownAddress = copyString(address);
    const topic = new DeclaredTopic(getTopicKey(ownAddress), ownAddress);
    this.allTopics.add(topic);
    this.topics.add(topic);
    return topic;
  }

  private removeFromStore(topic: DeclaredTopic): void {
    topic.stored?.remove();
    topic.stored = undefined;
  }
}

import type { Trie } from '../../engine/kernels/trie.js';
import type { Message } from '../message.js';
import { NONE } from './columns.js';
import type { Declarations } from './declarations.js';
import type { DeclaredTopic } from './declared-topic.js';
import { decodeMessage } from './entries.js';
import type { LastValues } from './last-values.js';
import { ReplayOrder } from './replay-order.js';
import type { PatternShape } from './topic-key.js';

/** With more candidates than this, a cursor scans every topic instead of holding a list. */
const MAX_LISTED_TOPICS = 1024;
const MAX_TOPICS_PER_READ = 256;

/**
 * Reads the last value of each matching topic in bounded steps and bounded memory, for a reader that also receives the live
 * messages from the moment of opening. It skips a topic that has been published, evicted or cleared since then, so it
 * never returns a value that is older than a live message or that repeats one.
 */
export class RetainedCursor {
  isDone = false;
  private readonly keys = this.generateKeys();

  /** `matcher` holds the patterns of `shapes`. Values written after `epoch` are skipped. */
  constructor(
    private readonly matcher: Trie,
    private readonly shapes: readonly PatternShape[],
    private readonly epoch: number,
    private readonly declarations: Declarations,
    private readonly lastValues: LastValues | undefined,
  ) {}

  /** Returns the next message. After undefined, call it again unless `isDone`. */
  read(): Message | undefined {
    for (let count = 0; count < MAX_TOPICS_PER_READ; count++) {
      const { done, value: key } = this.keys.next();
      if (done) {
        this.isDone = true;
        return undefined;
      }
      const message = key !== undefined && this.matcher.match(key) > 0 ? this.readTopic(key) : undefined;
      if (message !== undefined) return message;
    }
    return undefined;
  }

  private readTopic(key: string): Message | undefined {
    const { lastValues } = this;
    const slot = lastValues?.findSlot(key) ?? NONE;
    if (lastValues && slot !== NONE) {
      return lastValues.getEpoch(slot) <= this.epoch ? lastValues.readMessage(slot) : undefined;
    }
    const topic = this.declarations.topics.get(key);
    if (topic === undefined || topic.length === 0 || topic.epoch > this.epoch) return undefined;
    return decodeMessage(key, topic.getEntry(topic.next - 1));
  }

  /** Yields undefined for a free slot. */
  private *generateKeys(): Generator<string | undefined, undefined> {
    const listedKeys = this.listCandidates();
    if (listedKeys !== undefined) {
      const order = new ReplayOrder<string>((key) => key);
      for (const key of listedKeys) order.add(key);
      yield* order.drain();
      return;
    }
    // A topic that is declared meanwhile moves from the first collection to the second, so it is not missed.
    yield* this.lastValues?.topics ?? [];
    for (const topic of this.declarations.allTopics) yield topic.key;
  }

  /** Returns undefined if the indexes cannot narrow the topics down to MAX_LISTED_TOPICS. */
  private listCandidates(): Set<string> | undefined {
    const { lastValues, declarations } = this;
    const keys = new Set<string>();
    let remainingCount = MAX_LISTED_TOPICS;
    lastValues?.names.update();
    for (const shape of this.shapes) {
      const topics: DeclaredTopic[] | undefined = declarations.topics.findCandidates(shape, remainingCount);
      const slots = lastValues ? lastValues.names.findCandidates(shape, remainingCount) : [];
      if (topics === undefined || slots === undefined) return undefined;
      for (const topic of topics) keys.add(topic.key);
      for (const slot of slots) keys.add(lastValues?.topics[slot] as string);
      remainingCount -= topics.length + slots.length;
    }
    return keys;
  }
}

import { isTerminal, type Syntax } from '../../address/syntax.js';
import type { Engine } from '../../engine/engine.js';
import type { Trie } from '../../engine/kernels/trie.js';
import { NONE } from './columns.js';
import type { Declarations } from './declarations.js';
import type { DeclaredTopic } from './declared-topic.js';
import type { LastValues } from './last-values.js';
import { getPatternShape, hasWildcards } from './topic-key.js';

/** Finds the retained topics that a pattern matches, in no particular order. An invalid pattern throws. */
export class TopicFinder {
  /** Holds one pattern at a time, so that names are matched by the code that routes live messages. */
  private matcher: Trie | undefined = undefined;

  constructor(
    private readonly engine: Engine,
    private readonly syntax: Syntax,
    private readonly declarations: Declarations,
  ) {}

  findDeclaredTopics(pattern: string): DeclaredTopic[] {
    const candidates = this.declarations.topics.findCandidates(getPatternShape(pattern, this.syntax)) ?? [];
    return this.filterMatches(pattern, candidates, (topic) => topic.key);
  }

  findSlots(pattern: string, lastValues: LastValues): number[] {
    const shape = getPatternShape(pattern, this.syntax);
    if (!isTerminal(pattern) && !hasWildcards(shape)) {
      const slot = lastValues.findSlot(pattern);
      return slot === NONE ? [] : [slot];
    }
    lastValues.names.update();
    const candidates = lastValues.names.findCandidates(shape) ?? [];
    return this.filterMatches(pattern, candidates, (slot) => lastValues.topics[slot] as string);
  }

  private filterMatches<Item>(pattern: string, candidates: Item[], getKey: (item: Item) => string): Item[] {
    if (candidates.length === 0) return candidates;
    this.matcher ??= this.engine.trie.create(this.syntax);
    const { matcher } = this;
    matcher.add(pattern);
    const matches = candidates.filter((item) => matcher.match(getKey(item)) > 0);
    matcher.remove(pattern);
    return matches;
  }
}

import { PatternTable } from '../../address/pattern-table.js';
import { parseAddress, type Syntax } from '../../address/syntax.js';
import { ValueList } from '../../address/value-list.js';
import type { Engine } from '../../engine/engine.js';

interface Group<T> {
  /** The sort key among the patterns that match one topic. */
  readonly rank: string;
  readonly listeners: ValueList<T>;
}

const NO_LISTENERS: readonly never[] = [];

/**
 * Listeners by pattern, matched in mqemitter's order: at the first level where two patterns differ, the many-level
 * wildcard, then a name, then the one-level wildcard. A broker depends on it to choose among overlapping subscriptions.
 */
export class ListenerTable<T> {
  private readonly groups = new Map<string, Group<T>>();
  private readonly patterns: PatternTable<Group<T>>;
  private readonly syntax: Syntax;

  constructor(engine: Engine, syntax: Syntax) {
    this.patterns = new PatternTable(engine, syntax);
    this.syntax = syntax;
  }

  add(pattern: string, listener: T): void {
    const existing = this.groups.get(pattern);
    if (existing) {
      existing.listeners.add(listener);
      return;
    }
    const group = { rank: this.computeRank(pattern), listeners: new ValueList([listener]) };
    this.patterns.add(pattern, group);
    this.groups.set(pattern, group);
  }

  remove(pattern: string, listener: T): void {
    const listeners = this.groups.get(pattern)?.listeners;
    if (listeners?.remove(listener) && listeners.size === 0) this.removeAll(pattern);
  }

  removeAll(pattern: string): void {
    if (this.groups.delete(pattern)) this.patterns.remove(pattern);
  }

  /** Throws if `topic` exceeds a limit. The result may be an internal array that `add` and `remove` mutate. */
  match(topic: string): readonly T[] {
    const groups = this.patterns.match(topic);
    if (groups.length === 0) return NO_LISTENERS;
    if (groups.length === 1) return groups[0].listeners.values;
    const matches: T[] = [];
    for (const { listeners } of sortByRank(groups)) for (const listener of listeners.values) matches.push(listener);
    return matches;
  }

  private computeRank(pattern: string): string {
    const { one, many } = this.syntax;
    const { segments } = parseAddress(pattern, this.syntax);
    // The final letter sorts `a/#` before `a`.
    return [...segments.map((segment) => (segment === many ? 'a' : segment === one ? 'c' : 'b')), 'b'].join('');
  }
}

function sortByRank<T>(groups: Group<T>[]): Group<T>[] {
  if (groups.length > 2) return groups.sort((a, b) => (a.rank === b.rank ? 0 : a.rank < b.rank ? -1 : 1));
  return groups[1].rank < groups[0].rank ? [groups[1], groups[0]] : groups;
}

// The counters of the subscriptions and producers that the user has named. Each name is a metric label.
import { checkName, createArgumentError } from '../common/validation.js';

export interface SubscriptionStats {
  delivered: number;
  failed: number;
  dropped: number;
  queued: number;
}

const MAX_NAME_LENGTH = 128;
/** Names that are no longer in use are deleted, oldest first, while a table has more than this many. */
const MAX_RETAINED_NAMES = 256;

/** Validates the option `name` of a subscription or producer. */
export function checkOptionalName(name: unknown): string | undefined {
  if (name === undefined) return undefined;
  const text = checkName('name', name);
  if (text.length <= MAX_NAME_LENGTH && text.isWellFormed()) return text;
  throw createArgumentError('name', `well-formed text of at most ${MAX_NAME_LENGTH} characters`, name);
}

interface NameEntry<Stats> {
  readonly sources: Set<Readonly<Stats>>;
  /** The sums of the removed sources. */
  readonly totals: Stats;
}

/** Sums counters by name. The counts of a removed source stay in the sums, so that those never decrease. */
export class NamedCounters<Stats extends Record<keyof Stats, number>> {
  private readonly entries = new Map<string, NameEntry<Stats>>();
  private readonly unusedNames = new Set<string>();

  /** `gaugeKeys` are the keys to which a removed source no longer contributes. */
  constructor(
    private readonly counterKeys: readonly (keyof Stats)[],
    private readonly gaugeKeys: readonly (keyof Stats)[] = [],
  ) {}

  add(name: string, source: Readonly<Stats>): void {
    const createEntry = (): NameEntry<Stats> => ({ sources: new Set(), totals: this.sumSources([]) });
    this.entries.getOrInsertComputed(name, createEntry).sources.add(source);
    this.unusedNames.delete(name);
    this.deleteUnusedNames();
  }

  /** Returns the totals of `name`, to which the caller adds whatever `source` counts later. */
  remove(name: string, source: Readonly<Stats>): Stats | undefined {
    const entry = this.entries.get(name);
    if (!entry?.sources.delete(source)) return undefined;
    for (const key of this.counterKeys) (entry.totals[key] as number) += source[key];
    if (entry.sources.size === 0) this.unusedNames.add(name);
    this.deleteUnusedNames();
    return entry.totals;
  }

  getStats(): Record<string, Stats> {
    return Object.fromEntries(
      Array.from(this.entries, ([name, { sources, totals }]) => [name, this.sumSources([totals, ...sources])]),
    );
  }

  private sumSources(sources: Readonly<Stats>[]): Stats {
    const keys = [...this.counterKeys, ...this.gaugeKeys];
    return Object.fromEntries(keys.map((key) => [key, sources.reduce((sum, source) => sum + source[key], 0)])) as Stats;
  }

  private deleteUnusedNames(): void {
    for (const name of this.unusedNames) {
      if (this.entries.size <= MAX_RETAINED_NAMES) return;
      this.unusedNames.delete(name);
      this.entries.delete(name);
    }
  }
}

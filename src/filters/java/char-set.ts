export const MAX_CODE_POINT = 0x10ffff;

/** Both ends are inclusive. */
export interface CharRange {
  readonly min: number;
  readonly max: number;
}

/** An immutable set of code points. refa has one too, but takes too long to load on the event loop. */
export class CharSet {
  /** Ascending, disjoint and not adjacent. */
  readonly ranges: readonly CharRange[];

  /** `ranges` may overlap, and be in any order. */
  constructor(ranges: readonly CharRange[]) {
    const merged: { min: number; max: number }[] = [];
    for (const { min, max } of ranges.toSorted((a, b) => a.min - b.min)) {
      const last = merged.at(-1);
      if (last && min <= last.max + 1) last.max = Math.max(last.max, max);
      else merged.push({ min, max });
    }
    this.ranges = merged;
  }

  get isEmpty(): boolean {
    return this.ranges.length === 0;
  }

  has(char: number): boolean {
    return this.ranges.some(({ min, max }) => min <= char && char <= max);
  }

  isSubsetOf(other: CharSet): boolean {
    return this.without(other).isEmpty;
  }

  union(...others: CharSet[]): CharSet {
    return new CharSet(this.ranges.concat(...others.map(({ ranges }) => ranges)));
  }

  intersect(other: CharSet): CharSet {
    return this.without(other.negate());
  }

  without(other: CharSet): CharSet {
    return this.negate().union(other).negate();
  }

  negate(): CharSet {
    const gaps: CharRange[] = [];
    let gapStart = 0;
    for (const { min, max } of this.ranges) {
      if (min > gapStart) gaps.push({ min: gapStart, max: min - 1 });
      gapStart = max + 1;
    }
    if (gapStart <= MAX_CODE_POINT) gaps.push({ min: gapStart, max: MAX_CODE_POINT });
    return new CharSet(gaps);
  }

  *[Symbol.iterator](): Generator<number> {
    for (const { min, max } of this.ranges) for (let char = min; char <= max; char++) yield char;
  }
}

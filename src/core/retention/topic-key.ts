import { isTerminal, parseAddress, type Syntax } from '../../address/syntax.js';

/**
 * The key of an address in retention. `[a>b]` has the key `a.b`; a terminal with no dotted equivalent is its own key.
 */
export function getTopicKey(address: string): string {
  if (!isTerminal(address) || !address.endsWith(']') || /\.|^\[[[>]|>>/.test(address)) return address;
  return address.slice(1, -1).replaceAll('>', '.');
}

/** The segments of an address or pattern, with `undefined` for a single-segment wildcard. */
export interface PatternShape {
  /** The segments before the first `*` or the open end. */
  readonly fixed: (string | undefined)[];
  /** The literal segments after a `*`. */
  readonly floating: string[];
  /** Whether it has a `*` or an open end. */
  readonly open: boolean;
}

export function getPatternShape(pattern: string, syntax: Syntax): PatternShape {
  const { terminal, segments, open } = parseAddress(pattern, syntax);
  if (terminal) return { fixed: segments.map((section) => section || undefined), floating: [], open };
  const starIndex = segments.indexOf(syntax.many);
  const fixed = starIndex < 0 ? segments : segments.slice(0, starIndex);
  return {
    fixed: fixed.map((segment) => (segment === syntax.one ? undefined : segment)),
    floating: segments.slice(fixed.length).filter((segment) => segment !== syntax.one && segment !== syntax.many),
    open: starIndex >= 0,
  };
}

export const hasWildcards = ({ fixed, open }: PatternShape): boolean => open || fixed.includes(undefined);

import { type PatternNode, repeat, sequence } from '../java/tree.js';

/**
 * Returns a pattern that matches a superset of what `tree` matches. It omits repeat counts and lookarounds, which are
 * what make a DFA large: `.*a.{20}b` becomes `.*a.+b`.
 */
export function relaxPattern(tree: PatternNode): PatternNode {
  switch (tree.type) {
    case 'chars':
      return tree;
    case 'sequence':
    case 'alternation':
      return { ...tree, items: tree.items.map(relaxPattern) };
    case 'repeat':
      return repeat(relaxPattern(tree.body), Math.min(tree.min, 1), tree.max > 1 ? Infinity : tree.max);
    case 'lookaround':
    case 'anchor':
      return sequence();
  }
}

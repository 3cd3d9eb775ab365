import { ANY_TEXT } from '../java/anchors.js';
import { getSequenceItems, type Lookaround, type PatternNode, sequence } from '../java/tree.js';

/** A pattern for the whole text, and the result that its branch requires of it. */
export interface Condition {
  tree: PatternNode;
  mustMatch: boolean;
}

/**
 * Splits each top-level alternative into its leading lookaheads and the rest, for matchers that have no lookarounds.
 * A text matches `tree` if it meets all conditions of any branch.
 */
export const splitBranches = (tree: PatternNode): Condition[][] =>
  (tree.type === 'alternation' ? tree.items : [tree]).map(splitBranch);

function splitBranch(branch: PatternNode): Condition[] {
  const items = [...getSequenceItems(branch)];
  const lookaheads: Lookaround[] = [];
  for (let [item] = items; item; [item] = items) {
    if (item.type === 'lookaround' && item.direction === 'ahead') lookaheads.push(item);
    else if (item.type !== 'anchor' || item.kind !== 'start') break;
    items.shift();
  }
  return [
    ...lookaheads.map(({ body, negated }) => ({ tree: sequence(body, ANY_TEXT), mustMatch: !negated })),
    { tree: sequence(...items), mustMatch: true },
  ];
}

import type { CharSet } from './char-set.js';

/** A node of a pattern's syntax tree. Flags are already applied, and groups are flattened. */
export type PatternNode = Chars | Sequence | Alternation | Repeat | Lookaround | Anchor;

export interface Chars {
  type: 'chars';
  set: CharSet;
}

export interface Sequence {
  type: 'sequence';
  items: PatternNode[];
}

export interface Alternation {
  type: 'alternation';
  items: PatternNode[];
}

export interface Repeat {
  type: 'repeat';
  body: PatternNode;
  min: number;
  max: number;
}

export interface Lookaround {
  type: 'lookaround';
  direction: 'ahead' | 'behind';
  negated: boolean;
  body: PatternNode;
}

/** An anchor such as `^`, `$` or `\b`. `body` is its equivalent in lookarounds. */
export interface Anchor {
  type: 'anchor';
  kind: 'start' | 'end' | 'lineEnd' | 'other';
  body: PatternNode;
}

export const chars = (set: CharSet): Chars => ({ type: 'chars', set });
export const repeat = (body: PatternNode, min: number, max: number): Repeat => ({ type: 'repeat', body, min, max });
export const alternation = (...items: PatternNode[]): PatternNode =>
  items.length === 1 ? items[0] : { type: 'alternation', items };

export function sequence(...parts: PatternNode[]): PatternNode {
  const items = parts.flatMap(getSequenceItems);
  return items.length === 1 ? items[0] : { type: 'sequence', items };
}

export const getSequenceItems = (tree: PatternNode): PatternNode[] => (tree.type === 'sequence' ? tree.items : [tree]);

export function lookaround(direction: Lookaround['direction'], negated: boolean, body: PatternNode): Lookaround {
  return { type: 'lookaround', direction, negated, body };
}

function getChildren(tree: PatternNode): PatternNode[] {
  if (tree.type === 'chars') return [];
  return 'items' in tree ? tree.items : [tree.body];
}

/** Returns `tree` and all its descendants. */
export function collectNodes(tree: PatternNode, nodes = new Set<PatternNode>()): Set<PatternNode> {
  if (!nodes.has(tree)) {
    nodes.add(tree);
    for (const child of getChildren(tree)) collectNodes(child, nodes);
  }
  return nodes;
}

/** Returns the number of characters and anchors after expanding counted repeats. */
export function getExpandedSize(tree: PatternNode): number {
  if (tree.type === 'chars' || tree.type === 'anchor') return 1;
  const size = getChildren(tree).reduce((sum, child) => sum + getExpandedSize(child), 0) || 1;
  return tree.type === 'repeat' ? size * (Number.isFinite(tree.max) ? tree.max || 1 : tree.min + 1) : size;
}

/** An invalid or unsupported pattern. Its message is sent to the main thread, which throws a `PatternError`. */
export class PatternRejection extends Error {}

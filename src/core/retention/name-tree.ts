import { isTerminal } from '../../address/syntax.js';
import { NONE } from './columns.js';
import { hashSegment } from './label-hash.js';
import { LabelTree, ROOT } from './label-tree.js';
import type { PatternShape } from './topic-key.js';

/** A tree with a larger capacity is rebuilt when less than an eighth of it is in use. */
const MIN_REBUILD_CAPACITY = 4096;
/** How many nodes a bounded query may visit for each item of its limit. */
const NODES_PER_ITEM = 4;
const MATCH_ALL: PatternShape = { fixed: [], floating: [], open: true };

/** A published terminal with wildcards or an open end, which any pattern might match. */
const isWildcardTerminal = (name: string) => isTerminal(name) && /^\[>|>>|>$/.test(name);

/**
 * An index of items by name that returns the candidates for a pattern without scanning the other items. The trie
 * decides whether a candidate matches, so that replay and live delivery always agree. A node's label can therefore be
 * just the hash of its segment.
 */
export class NameTree<Item> {
  size = 0;
  private nodes = new LabelTree();
  /** The items by node. Names share a node only if they differ in case or syntax, or if their hashes collide. */
  private items: (Item | Map<string, Item> | undefined)[] = [];
  private readonly wildcardItems = new Map<string, Item>();

  constructor(private readonly getName: (item: Item) => string) {}

  get nodeCount(): number {
    return this.nodes.size;
  }

  get(name: string): Item | undefined {
    if (this.size === 0) return undefined;
    const content = isWildcardTerminal(name) ? this.wildcardItems : this.items[this.findLeaf(name, 'find')];
    if (content instanceof Map) return content.get(name);
    return content !== undefined && this.getName(content) === name ? content : undefined;
  }

  /** The name of `item` must be a valid address that is not in the tree. */
  add(item: Item): void {
    const name = this.getName(item);
    this.size++;
    if (isWildcardTerminal(name)) this.wildcardItems.set(name, item);
    else this.insertItem(name, item);
  }

  /** `name` must be in the tree. */
  remove(name: string): void {
    this.size--;
    if (this.wildcardItems.delete(name)) return;
    const { nodes, items } = this;
    const leaf = this.findLeaf(name, 'find');
    const content = items[leaf];
    if (content instanceof Map && content.size > 1) content.delete(name);
    else items[leaf] = undefined;
    nodes.releasePath(leaf);
    // Includes `size`, so that the cost of a rebuild is amortized even if many names share a node.
    if (nodes.capacity > MIN_REBUILD_CAPACITY && Math.max(nodes.size, this.size) * 8 < nodes.capacity) this.rebuild();
  }

  /**
   * Returns each candidate once, or undefined if that takes more than about `limit` items or nodes. Siblings are in
   * insertion order, which is often already sorted.
   */
  findCandidates(shape: PatternShape, limit = Infinity): Item[] | undefined {
    return this.wildcardItems.size > limit ? undefined : this.collect(shape, [...this.wildcardItems.values()], limit);
  }

  private collect({ fixed, floating, open }: PatternShape, found: Item[], limit: number): Item[] | undefined {
    const { items, nodes } = this;
    const { children } = nodes;
    const labels = fixed.map((segment) => (segment === undefined ? undefined : hashSegment(segment)));
    const floatingLabels = floating.map((segment) => hashSegment(segment));
    const collectItems = (node: number, depth: number): void => {
      const content = depth >= labels.length && (open || depth === labels.length) ? items[node] : undefined;
      if (content instanceof Map) for (const item of content.values()) found.push(item);
      else if (content !== undefined) found.push(content);
    };

    let visitedCount = 0;
    const pending = nodes.findStartNodes(labels, floatingLabels, limit);
    for (let index = 0; index < pending.length; index += 2) {
      const node = pending[index];
      const depth = pending[index + 1];
      collectItems(node, depth);
      if (!open && depth >= labels.length) continue;
      const label = labels[depth];
      let child = label === undefined ? children.getFirst(node) : nodes.findChild(node, label);
      for (; child !== NONE; child = label === undefined ? children.getNext(node, child) : NONE) {
        if (++visitedCount > limit * NODES_PER_ITEM || found.length > limit) return undefined;
        if (children.getFirst(child) === NONE) collectItems(child, depth + 1);
        else pending.push(child, depth + 1);
      }
    }
    return found;
  }

  private insertItem(name: string, item: Item): void {
    const { items } = this;
    const leaf = this.findLeaf(name, 'create');
    while (items.length <= leaf) items.push(undefined);
    const content = items[leaf];
    if (content === undefined) items[leaf] = item;
    else items[leaf] = (content instanceof Map ? content : new Map([[this.getName(content), content]])).set(name, item);
    this.nodes.retainPath(leaf);
  }

  private rebuild(): void {
    const allItems = this.collect(MATCH_ALL, [], Infinity) ?? [];
    this.nodes = new LabelTree();
    this.items = [];
    for (const item of allItems) this.insertItem(this.getName(item), item);
  }

  private findLeaf(name: string, mode: 'find' | 'create'): number {
    const { nodes } = this;
    const brackets = isTerminal(name) ? 1 : 0;
    const last = name.length - brackets;
    let node = ROOT;
    for (let start = brackets; start <= last && node !== NONE;) {
      const separator = name.indexOf(brackets ? '>' : '.', start);
      const end = separator < 0 ? last : separator;
      const label = hashSegment(name, start, end);
      node = nodes.findChild(node, label) || (mode === 'create' ? nodes.addChild(node, label) : NONE);
      start = end + 1;
    }
    return node;
  }
}

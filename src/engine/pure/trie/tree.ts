import { ensureCapacity, HashTable, MULTIPLIER, mixHash, SEED } from './hash-table.js';
import { MULTI_WILDCARD, SINGLE_WILDCARD } from './symbols.js';

export const NO_NODE = 0;
export const TOPIC_ROOT = 1;
export const TERMINAL_ROOT = 2;
const FIRST_NODE = 3;

// An entry of `nodeFlags` is these flags plus `LITERAL_UNIT` times the number of literal children.
export const ENDS_PATTERN = 1;
export const HAS_SINGLE_WILDCARD = 2;
export const HAS_MULTI_WILDCARD = 4;
export const LITERAL_UNIT = 8;

// The fields of an edge: hash, child, parent and key.
const EDGE_WIDTH = 4;
// The fields of a link: the node's key, first child, next sibling and previous sibling.
const LINK_WIDTH = 4;

const hashEdge = (parent: number, key: number): number => mixHash((Math.imul(parent ^ SEED, MULTIPLIER) + key) | 0);
const getChildFlag = (key: number): number =>
  key === SINGLE_WILDCARD ? HAS_SINGLE_WILDCARD : key === MULTI_WILDCARD ? HAS_MULTI_WILDCARD : LITERAL_UNIT;

/** The trie's structure. Nodes are integer ids, and one hash table stores all edges. */
export class Tree {
  /** Indexed by node. For a free node, the entry is the next free node. */
  nodeFlags: Int32Array = new Int32Array(FIRST_NODE);
  private readonly edges = new HashTable(EDGE_WIDTH);
  /** Sibling lists. Only a published terminal can match all children of a node, so only terminal nodes are linked. */
  private links: Int32Array = new Int32Array(0);
  private firstFree = NO_NODE;

  get nodeCount(): number {
    return this.edges.count;
  }

  findChild(parent: number, key: number): number {
    const { data, mask } = this.edges;
    for (let slot = hashEdge(parent, key) & mask; ; slot = (slot + 1) & mask) {
      const slotOffset = slot * EDGE_WIDTH;
      const node = data[slotOffset + 1];
      if (node === NO_NODE || (data[slotOffset + 2] === parent && data[slotOffset + 3] === key)) return node;
    }
  }

  getKey(node: number): number {
    return this.links[node * LINK_WIDTH];
  }

  getFirstChild(node: number): number {
    return this.links[node * LINK_WIDTH + 1];
  }

  getNextSibling(node: number): number {
    return this.links[node * LINK_WIDTH + 2];
  }

  addChild(parent: number, key: number, isLinked: boolean): number {
    const node = this.firstFree || FIRST_NODE + this.nodeCount;
    this.nodeFlags = ensureCapacity(this.nodeFlags, node + 1);
    this.firstFree = this.nodeFlags[node];
    this.nodeFlags[node] = 0;
    this.nodeFlags[parent] += getChildFlag(key);
    const slotOffset = this.edges.insert(hashEdge(parent, key), node);
    this.edges.data[slotOffset + 2] = parent;
    this.edges.data[slotOffset + 3] = key;
    if (isLinked) this.linkChild(parent, key, node);
    return node;
  }

  /** Frees a node that has no children and ends no pattern. */
  removeChild(parent: number, key: number, node: number, isLinked: boolean): void {
    if (isLinked) this.unlinkChild(parent, node);
    this.edges.erase(hashEdge(parent, key), node);
    this.nodeFlags[parent] -= getChildFlag(key);
    this.nodeFlags[node] = this.firstFree;
    this.firstFree = node;
  }

  private linkChild(parent: number, key: number, node: number): void {
    const links = ensureCapacity(this.links, (node + 1) * LINK_WIDTH);
    const sibling = links[parent * LINK_WIDTH + 1];
    links[node * LINK_WIDTH] = key;
    links[node * LINK_WIDTH + 2] = sibling;
    links[node * LINK_WIDTH + 3] = NO_NODE;
    if (sibling !== NO_NODE) links[sibling * LINK_WIDTH + 3] = node;
    links[parent * LINK_WIDTH + 1] = node;
    this.links = links;
  }

  private unlinkChild(parent: number, node: number): void {
    const { links } = this;
    const next = links[node * LINK_WIDTH + 2];
    const previous = links[node * LINK_WIDTH + 3];
    if (next !== NO_NODE) links[next * LINK_WIDTH + 3] = previous;
    links[previous === NO_NODE ? parent * LINK_WIDTH + 1 : previous * LINK_WIDTH + 2] = next;
  }
}

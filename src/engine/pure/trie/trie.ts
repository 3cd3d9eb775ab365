import { ABSENT, REJECTED, type Trie, type TrieOptions } from '../../kernels/trie.js';
import { Search } from './search.js';
import { Segments } from './segments.js';
import { MULTI_WILDCARD, SINGLE_WILDCARD, SymbolTable, UNKNOWN } from './symbols.js';
import { ENDS_PATTERN, NO_NODE, TERMINAL_ROOT, TOPIC_ROOT, Tree } from './tree.js';

/**
 * The pattern trie. A pattern's id is the id of its last node, and a terminal's open end is stored as a multi-segment
 * wildcard.
 */
export class PureTrie implements Trie {
  private readonly segments: Segments;
  private symbols = new SymbolTable();
  private tree = new Tree();
  private search: Search;
  /** The result of the last `findPath`: `keys[i]` is the edge from `path[i]` to `path[i + 1]`. */
  private readonly path: number[] = [];
  private readonly keys: number[] = [];

  constructor(private readonly options: TrieOptions) {
    this.segments = new Segments(options);
    this.search = new Search(this.tree, this.symbols, this.segments);
  }

  get matches(): Int32Array {
    return this.search.matches;
  }

  get nodeCount(): number {
    return this.tree.nodeCount;
  }

  get symbolCount(): number {
    return this.symbols.count;
  }

  add(pattern: string): number {
    const { segments, symbols, tree } = this;
    if (!segments.split(pattern)) return REJECTED;
    let depth = this.findPath();
    let node = this.path[depth];
    for (; depth < this.getPatternLength(); depth++) {
      const key = this.getKey(depth) || symbols.insert(segments, depth);
      symbols.retain(key);
      node = tree.addChild(node, key, segments.isTerminal);
    }
    tree.nodeFlags[node] |= ENDS_PATTERN;
    return node;
  }

  find(pattern: string): number {
    if (!this.segments.split(pattern)) return REJECTED;
    const depth = this.findPath();
    const node = this.path[depth];
    return depth === this.getPatternLength() && this.tree.nodeFlags[node] & ENDS_PATTERN ? node : ABSENT;
  }

  remove(pattern: string): number {
    const id = this.find(pattern);
    if (id <= ABSENT) return id;
    const { tree, path, keys } = this;
    tree.nodeFlags[id] &= ~ENDS_PATTERN;
    for (let depth = this.getPatternLength(); depth > 0 && tree.nodeFlags[path[depth]] === 0; depth--) {
      tree.removeChild(path[depth - 1], keys[depth - 1], path[depth], this.segments.isTerminal);
      this.symbols.release(keys[depth - 1]);
    }
    return id;
  }

  match(address: string): number {
    if (!this.segments.split(address)) return REJECTED;
    this.search.run(this.options.oneMatchesEmpty);
    return this.search.matchCount;
  }

  clear(): void {
    this.symbols = new SymbolTable();
    this.tree = new Tree();
    this.search = new Search(this.tree, this.symbols, this.segments);
  }

  private getPatternLength(): number {
    return this.segments.count + (this.segments.isOpenEnded ? 1 : 0);
  }

  private getKey(depth: number): number {
    const { segments, options } = this;
    if (depth === segments.count) return MULTI_WILDCARD;
    if (segments.isTerminal ? segments.isEmpty(depth) : segments.equals(depth, options.one)) return SINGLE_WILDCARD;
    if (!segments.isTerminal && segments.equals(depth, options.many)) return MULTI_WILDCARD;
    return this.symbols.find(segments, depth);
  }

  /** Fills `path` with the longest prefix of the split pattern that exists in the tree, and returns its length. */
  private findPath(): number {
    const { segments, path, keys } = this;
    if (segments.isTerminal) segments.foldCase();
    path[0] = segments.isTerminal ? TERMINAL_ROOT : TOPIC_ROOT;
    let depth = 0;
    for (; depth < this.getPatternLength(); depth++) {
      const key = this.getKey(depth);
      const child = key === UNKNOWN ? NO_NODE : this.tree.findChild(path[depth], key);
      if (child === NO_NODE) break;
      keys[depth] = key;
      path[depth + 1] = child;
    }
    return depth;
  }
}

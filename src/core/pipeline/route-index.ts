import type { Syntax } from '../../address/syntax.js';
import { NameTree } from '../retention/name-tree.js';
import { getPatternShape } from '../retention/topic-key.js';

const MAX_CANDIDATES = 1024;
/** About 6 MiB. */
const MAX_NODES = 1 << 17;
/** The total length of the topics that one query may add to the tree, which takes about a millisecond. */
const MAX_INDEXED_CHARS = 1 << 16;
/** Finding this many candidates costs about as much as matching one topic. */
const CANDIDATES_PER_MATCH = 4;

/**
 * Finds the cached routes that a pattern may match. Routes enter its tree at the next query, so a router whose
 * subscriptions do not change never builds one.
 */
export class RouteIndex<Route extends { readonly topic: string }> {
  private tree: NameTree<Route> | undefined = undefined;
  private readonly unindexedRoutes: Route[] = [];
  /** How many candidates queries may still return, so that they never cost much more than the matches that they save. */
  private candidateBudget = 0;

  constructor(private readonly syntax: Syntax) {}

  add(route: Route): void {
    this.unindexedRoutes.push(route);
    this.countMatch();
  }

  /** Call when the topic of a route has been matched again. */
  countMatch(): void {
    this.candidateBudget = Math.min(this.candidateBudget + CANDIDATES_PER_MATCH, CANDIDATES_PER_MATCH * MAX_CANDIDATES);
  }

  /** Returns a superset of the routes that the valid `pattern` matches, or undefined if that exceeds a limit. */
  findCandidates(pattern: string): Route[] | undefined {
    const limit = Math.min(this.candidateBudget, MAX_CANDIDATES);
    const tree = limit > 0 ? this.updateTree() : undefined;
    if (tree === undefined) return undefined;
    const candidates = tree.findCandidates(getPatternShape(pattern, this.syntax), limit);
    this.candidateBudget -= candidates?.length ?? limit;
    return candidates;
  }

  /** Returns undefined unless the tree has every route. */
  private updateTree(): NameTree<Route> | undefined {
    const { unindexedRoutes } = this;
    this.tree ??= new NameTree(({ topic }) => topic);
    for (let charCount = 0; unindexedRoutes.length > 0;) {
      if (charCount > MAX_INDEXED_CHARS || this.tree.nodeCount > MAX_NODES) return undefined;
      const route = unindexedRoutes.pop() as Route;
      this.tree.add(route);
      charCount += route.topic.length;
    }
    return this.tree;
  }
}

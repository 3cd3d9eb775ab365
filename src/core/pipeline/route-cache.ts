import { isTerminal, type Syntax } from '../../address/syntax.js';
import { ROOT_CONTEXT } from '../../common/async-context.js';
import { FIELD_BYTES } from '../heap-sizes.js';
import type { Policy } from '../retention/declared-topic.js';
import type { Consumer } from '../subscriptions/consumer.js';
import { RouteIndex } from './route-index.js';

/** The result of resolving one address. */
export interface Route {
  readonly topic: string;
  /** The `RouteCache.version` at which the fields below were resolved, or STALE. */
  version: number;
  /** Never mutated, so that a delivery can iterate over it while handlers subscribe. */
  targets: readonly Consumer[];
  /** The retention policy declared for the address, exactly or by a pattern. */
  policy: Policy | undefined;
  /** The last known slot of its value in `LastValues`: 0 if there is none yet, or NO_LAST_VALUE. */
  slot: number;
}

export interface RouteSource {
  /** Throws if the address is malformed. */
  match(topic: string): readonly Consumer[];
  findPolicy(topic: string): Policy | undefined;
}

/** The slot of a terminal, which retains no value unless it is declared. */
export const NO_LAST_VALUE = -1;

const STALE = -1;
/** A terminal, or a topic pattern with a character that may be a wildcard. */
const NON_LITERAL = /^\[|[?*]/;
/** Shared, so that a route with no targets has one array fewer to read. */
const NO_CONSUMERS: readonly Consumer[] = [];
const MAX_ROUTES = 16_384;
/** How many lookups bypass the cache after its hit rate was too low. */
const BYPASS_PUBLISHES = 64 * MAX_ROUTES;

const MAX_BYTES = 16 << 20;
/** A route, its array of targets, its dictionary and index entries and the header of its topic. */
const ROUTE_BYTES = 208;
/** How long stale routes may keep ended subscriptions and deleted topics alive. */
const STALE_ROUTE_TIMEOUT_MS = 1000;

const getRouteSize = ({ topic, targets }: Route): number => ROUTE_BYTES + topic.length + targets.length * FIELD_BYTES;

/** Caches the trie's result for up to MAX_ROUTES topics and MAX_BYTES, and is bypassed while topics do not repeat. */
export class RouteCache {
  /** Incremented by every change. */
  version = 0;
  size = 0;
  /** A cached route with a lower version is stale. */
  private minValidVersion = 0;
  private hasTerminals = false;
  private index: RouteIndex<Route>;
  private sizeBytes = 0;
  private staleRouteTimer: NodeJS.Timeout | undefined = undefined;
  /**
   * V8 compares an object's keys by address and a Map's by content, which takes three times as long. A key is also
   * interned, so a topic that is a slice releases its source string.
   */
  private routes: Record<string, Route | undefined> = Object.create(null);
  private bypassCount = 0;
  /** Both are counted since the last `checkHitRate`. */
  private hitCount = 0;
  private missCount = 0;

  constructor(
    private readonly source: RouteSource,
    private readonly syntax: Syntax,
  ) {
    this.index = new RouteIndex(syntax);
  }

  /**
   * Call when a subscription or declaration with the valid `pattern` changes. Each route that it may match is refreshed
   * when it is next used.
   */
  invalidate(pattern: string): void {
    this.version++;
    if (this.size === 0) return;
    const candidates = this.findCandidates(pattern);
    if (candidates === undefined) this.minValidVersion = this.version;
    else for (const route of candidates) route.version = STALE;
    if (candidates?.length === 0 || this.staleRouteTimer !== undefined) return;
    const startTimer = () => setTimeout(() => this.releaseStaleRoutes(), STALE_ROUTE_TIMEOUT_MS).unref();
    this.staleRouteTimer = ROOT_CONTEXT.runInAsyncScope(startTimer);
  }

  get(topic: string): Route {
    if (this.bypassCount > 0) {
      this.bypassCount--;
      return this.resolve(topic);
    }
    const route = typeof topic === 'string' ? this.routes[topic] : undefined;
    if (route === undefined) return this.resolveAndCache(topic);
    this.hitCount++;
    if (route.version < this.minValidVersion) this.refreshCached(route);
    return route;
  }

  /** Resolves `topic` without caching the route. */
  resolve(topic: string): Route {
    const targets = this.source.match(topic);
    const slot = isTerminal(topic) ? NO_LAST_VALUE : 0;
    return { topic, version: this.version, targets, policy: this.source.findPolicy(topic), slot };
  }

  refresh(route: Route): void {
    route.targets = this.source.match(route.topic);
    route.policy = this.source.findPolicy(route.topic);
    route.version = this.version;
  }

  clear(): void {
    this.routes = Object.create(null);
    this.size = 0;
    this.sizeBytes = 0;
    this.hasTerminals = false;
    this.index = new RouteIndex(this.syntax);
    clearTimeout(this.staleRouteTimer);
    this.staleRouteTimer = undefined;
  }

  private findCandidates(pattern: string): Route[] | undefined {
    if (this.hasTerminals || NON_LITERAL.test(pattern)) return this.index.findCandidates(pattern);
    const route = this.routes[pattern];
    return route === undefined ? [] : [route];
  }

  /** A stale route keeps its entry, and so its node in the index, unless all are stale. */
  private releaseStaleRoutes(): void {
    this.staleRouteTimer = undefined;
    const staleRoutes = (Object.values(this.routes) as Route[]).filter(({ version }) => version < this.minValidVersion);
    for (const route of staleRoutes) {
      this.sizeBytes -= route.targets.length * FIELD_BYTES;
      route.targets = NO_CONSUMERS;
      route.policy = undefined;
    }
    if (staleRoutes.length === this.size) this.clear();
  }

  private refreshCached(route: Route): void {
    const previousTargetCount = route.targets.length;
    this.refresh(route);
    this.index.countMatch();
    this.sizeBytes += (route.targets.length - previousTargetCount) * FIELD_BYTES;
    if (this.sizeBytes > MAX_BYTES) this.clear();
  }

  private resolveAndCache(topic: string): Route {
    const route = this.resolve(topic);
    if (this.size < MAX_ROUTES && this.sizeBytes + getRouteSize(route) <= MAX_BYTES) {
      // A separate allocation site: V8 would otherwise pretenure uncached routes together with the long-lived ones.
      const { version, targets, policy, slot } = route;
      const cached = { topic, version, targets: targets.length === 0 ? NO_CONSUMERS : targets.slice(), policy, slot };
      this.routes[topic] = cached;
      this.index.add(cached);
      this.hasTerminals ||= isTerminal(topic);
      this.size++;
      this.sizeBytes += getRouteSize(route);
      return cached;
    }
    if (++this.missCount === MAX_ROUTES) this.checkHitRate();
    return route;
  }

  /** A full cache is cleared if its hit rate is below 1/2, and also bypassed if it is below 1/9. */
  private checkHitRate(): void {
    if (this.hitCount < MAX_ROUTES) this.clear();
    if (this.hitCount < MAX_ROUTES / 8) this.bypassCount = BYPASS_PUBLISHES;
    this.hitCount = 0;
    this.missCount = 0;
  }
}

import { AddressIndex } from '../../address/address-index.js';
import { type ParsedAddress, parseAddress } from '../../address/syntax.js';
import { ArgumentError, getErrorMessage, LimitError } from '../../common/errors.js';
import { describeValue } from '../../common/validation.js';
import { getAdapterHost } from '../../core/adapter-host.js';
import type { Router, Subscription } from '../../core/public.js';
import { includesPattern } from './pattern-inclusion.js';

const PROBE_SEGMENT = '\0';
/** An LWES event name has at most 255 bytes, each of which may be a separator. */
const MAX_NAME_SEGMENTS = 256;

/** Maps each pattern to its index in `patterns`. `key` is the name of the list in error messages. */
export function indexPatterns(router: Router, key: string, patterns: readonly string[]): AddressIndex<number> {
  const { engine, addressLimits } = getAdapterHost(router);
  const index = new AddressIndex<number>(engine, addressLimits);
  for (const [position, pattern] of patterns.entries()) {
    try {
      index.add(pattern, position);
    } catch (cause) {
      throw new ArgumentError(`${key}[${position}] is not a valid pattern: ${getErrorMessage(cause)}`, { cause });
    }
  }
  return index;
}

/** The topics that clients may receive: the `expose` option. */
export class TopicAllowlist {
  private readonly subscriptions: Subscription[];
  private readonly index: AddressIndex<number>;
  private readonly parsedPatterns: ParsedAddress[];

  constructor(router: Router, patterns: readonly string[]) {
    this.index = indexPatterns(router, 'expose', patterns);
    this.parsedPatterns = patterns.map((pattern) => parseAddress(pattern, this.index.syntax));
    // A node receives only the topics that it subscribes to, so without these its last values would become stale.
    this.subscriptions = getAdapterHost(router).hasTransport
      ? patterns.map((pattern) => router.subscribe(pattern, () => {}, { replay: false }))
      : [];
  }

  close(): void {
    for (const subscription of this.subscriptions) subscription.unsubscribe();
  }

  /**
   * Rejects a pattern that, read as an address, is not exposed. This gives an early error but is not the access check:
   * `a.*` passes when `a.?` is exposed, and `isExposed` then keeps `a.b.c` private.
   */
  checkPatterns(patterns: readonly string[]): void {
    const index = patterns.findIndex((pattern) => !this.isExposed(pattern));
    if (index < 0) return;
    const hint = `the server's --expose ${describeValue(patterns[index])} would allow it`;
    throw new ArgumentError(`subscribe[${index}] is not exposed; ${hint}`);
  }

  isExposed(topic: string): boolean {
    return this.index.match(topic).length > 0;
  }

  /** Whether one exposed pattern matches every topic that `pattern` matches. */
  coversPattern(pattern: string): boolean {
    try {
      const inner = parseAddress(pattern, this.index.syntax);
      return this.parsedPatterns.some((outer) => includesPattern(outer, inner));
    } catch {
      // The pattern of a group that another node created may exceed this router's address limits.
      return false;
    }
  }

  /** Whether every topic that a listener with this `prefix` can publish is exposed. */
  coversPrefix(prefix: string): boolean {
    // `PROBE_SEGMENT` matches only wildcards, so a probe stands for every topic with its number of segments.
    let probe = prefix === '' ? PROBE_SEGMENT : `${prefix}.${PROBE_SEGMENT}`;
    try {
      for (let count = 1; count <= MAX_NAME_SEGMENTS; count++, probe += `.${PROBE_SEGMENT}`) {
        if (!this.isExposed(probe)) return false;
      }
    } catch (error) {
      // A longer topic would exceed the address limits. If the first probe already does, the prefix is not covered.
      if (error instanceof LimitError) return probe.length > prefix.length + 2;
      throw error;
    }
    return true;
  }
}

import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { BoundedCache } from '../common/bounded-cache.js';
import { ClosedError, LimitError } from '../common/errors.js';
import type { Dfa } from '../engine/kernels/dfa.js';
import type { TableFilter } from '../engine/kernels/lwes.js';
import { PatternError } from './errors.js';
import { PatternRejection } from './java/tree.js';
import { createResourceError, DEFAULT_LIMITS, type Limits, PATTERN_KEYS, parseFilters, parseLimits } from './limits.js';
import { buildSimpleTable } from './simple-patterns.js';
import { getTableSize } from './table-size.js';
import { ThreadedFilter } from './threaded-filter.js';
import { FilterExecutor } from './threads/executor.js';
import type { SlowCheck } from './threads/jobs.js';
import type { CompiledFilters, Filter, FilterLimits } from './types.js';

/** If both fields are absent, the pattern is matched on a worker thread. */
interface CompileResult {
  table?: Dfa;
  /** The reason why the pattern was rejected. */
  reason?: string;
}

/** The state of one `compile` call, including its resource usage. */
interface CompileRequest {
  limits: Limits;
  signal: AbortSignal | undefined;
  elapsedMs: number;
  tableBytes: number;
}

const CACHE_BYTES = 8 * 2 ** 20;
const ENTRY_OVERHEAD_BYTES = 1024;
/** A pattern that exceeds either limit moves to the `heavy` executor, where it delays only other expensive jobs. */
const FAST_MAX_STATES = 300;
const FAST_TIMEOUT_MS = 150;
const MAX_STATES = 2500;
/** After this timeout, a pattern falls back to matching without a DFA. */
const TABLE_TIMEOUT_MS = 2000;
/** After compiling simple patterns for this long, for all callers together, the compiler yields to the event loop. */
const TIME_SLICE_MS = 2;

const estimateEntrySize = (pattern: string, { table }: CompileResult) =>
  ENTRY_OVERHEAD_BYTES + 2 * pattern.length + getTableSize(table);

/**
 * Compiles filters with Java patterns to DFA tables for the LWES kernel. Patterns that are too large for a table are
 * matched on a worker thread. An idle compiler does not keep the process alive.
 */
export class FilterCompiler {
  readonly #limits: Limits;
  readonly #cache = new BoundedCache<CompileResult>(CACHE_BYTES);
  readonly #prefilters = new BoundedCache<CompileResult>(CACHE_BYTES);
  readonly #executors = {
    compiling: new FilterExecutor(),
    matching: new FilterExecutor(),
    heavy: new FilterExecutor(),
  };
  #sliceElapsedMs = 0;
  #nextSlice: Promise<void> | undefined;
  #isClosed = false;

  constructor(limits: FilterLimits = {}) {
    this.#limits = parseLimits(limits, DEFAULT_LIMITS);
  }

  /** `overrides` replace the constructor's limits for this call. The tables are shared and must not be modified. */
  async compile(
    filters: readonly Filter[],
    signal?: AbortSignal,
    overrides: FilterLimits = {},
  ): Promise<CompiledFilters> {
    this.#checkActive(signal);
    const limits = parseLimits(overrides, this.#limits);
    const request: CompileRequest = { limits, signal, elapsedMs: 0, tableBytes: 0 };
    const results = new Map<string, CompileResult>();
    const tables: TableFilter[] = [];
    const slowChecks = new Map<TableFilter, SlowCheck>();

    for (const [index, filter] of parseFilters(filters, limits).entries()) {
      const tableFilter: TableFilter = { attribute: filter.attribute };
      const slow: SlowCheck = { attribute: filter.attribute };
      for (const key of PATTERN_KEYS) {
        const pattern = filter[key];
        const path = `filters[${index}].${key}`;
        const result = results.get(pattern) ?? (await this.#compilePattern(pattern, path, request));
        this.#checkActive(signal);
        results.set(pattern, result);
        if (result.reason) throw new PatternError(path, result.reason);
        request.tableBytes += getTableSize(result.table);
        if (request.tableBytes > limits.maxTableBytes) {
          throw new LimitError(
            'maxTableBytes',
            `The tables of the filters up to ${path} have ${request.tableBytes} bytes; the maximum is ${limits.maxTableBytes}`,
          );
        }
        if (result.table) tableFilter[key] = result.table;
        else slow[key] = pattern;
      }
      tables.push(tableFilter);
      if (slow.name || slow.value) slowChecks.set(tableFilter, slow);
    }
    if (slowChecks.size === 0) return { tables };
    for (const [tableFilter, slow] of slowChecks) await this.#addPrefilters(tableFilter, slow, request);
    const checks = [...slowChecks.values()];
    return { tables, slow: new ThreadedFilter(checks, this.#executors.matching, this.#executors.heavy, limits) };
  }

  /** Terminates the threads. Pending compilations and matches reject with a `ClosedError`. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.#cache.clear();
    this.#prefilters.clear();
    await Promise.all(Object.values(this.#executors).map((executor) => executor.close()));
  }

  #checkActive(signal?: AbortSignal): void {
    if (this.#isClosed) throw new ClosedError('The filter compiler');
    signal?.throwIfAborted();
  }

  async #compilePattern(pattern: string, path: string, request: CompileRequest): Promise<CompileResult> {
    const cached = this.#cache.get(pattern);
    if (cached) return cached;
    const result =
      (await this.#compileSimple(pattern, request)) ?? (await this.#compileOnThread(pattern, path, request));
    this.#cache.set(pattern, result, estimateEntrySize(pattern, result));
    return result;
  }

  /** Returns `undefined` if `pattern` needs a thread. */
  async #compileSimple(pattern: string, { signal }: CompileRequest): Promise<CompileResult | undefined> {
    while (this.#sliceElapsedMs > TIME_SLICE_MS) {
      this.#nextSlice ??= yieldToEventLoop().then(() => {
        this.#sliceElapsedMs = 0;
        this.#nextSlice = undefined;
      });
      await this.#nextSlice;
      this.#checkActive(signal);
    }
    const start = performance.now();
    try {
      const table = buildSimpleTable(pattern);
      return table && { table };
    } catch (error) {
      if (error instanceof PatternRejection) return { reason: error.message };
      throw error;
    } finally {
      this.#sliceElapsedMs += performance.now() - start;
    }
  }

  async #compileOnThread(pattern: string, path: string, request: CompileRequest): Promise<CompileResult> {
    const { limits, signal } = request;
    const { compiling, heavy } = this.#executors;
    const createCostError = (outcome: 'timeout' | 'memory') =>
      createResourceError(outcome, `Compiling the filters up to ${path}`, 'maxCompileMs', limits);
    const getRemainingMs = () => {
      if (request.elapsedMs >= limits.maxCompileMs) throw createCostError('timeout');
      return limits.maxCompileMs - request.elapsedMs;
    };

    let hasTimedOut = false;
    for (const [executor, maxStates, maxMs] of [
      [compiling, FAST_MAX_STATES, FAST_TIMEOUT_MS],
      [heavy, MAX_STATES, TABLE_TIMEOUT_MS],
    ] as const) {
      const timeoutMs = Math.min(getRemainingMs(), maxMs);
      const reply = await executor.run('compileTable', { pattern, maxStates, timeoutMs }, signal);
      request.elapsedMs += reply.elapsedMs;
      if (reply.outcome === 'rejected') return { reason: reply.reason };
      if (reply.outcome === 'done' && reply.output) return { table: reply.output };
      hasTimedOut = reply.outcome === 'timeout';
    }

    const validation = await heavy.run('validatePattern', { pattern, timeoutMs: getRemainingMs() }, signal);
    request.elapsedMs += validation.elapsedMs;
    if (validation.outcome === 'done') return {};
    if (validation.outcome !== 'rejected') throw createCostError(validation.outcome);
    // The DFA may compile in time under less load, so this rejection is not cached.
    if (hasTimedOut) throw new PatternError(path, validation.reason);
    return { reason: validation.reason };
  }

  /**
   * Adds a prefilter DFA for each pattern in `slow`, so that most non-matching events skip the worker thread.
   * Prefilters are only an optimization, so they use whatever remains of the limits.
   */
  async #addPrefilters(tableFilter: TableFilter, slow: SlowCheck, request: CompileRequest): Promise<void> {
    for (const key of PATTERN_KEYS) {
      const pattern = slow[key];
      if (pattern === undefined) continue;
      const { table } = this.#prefilters.get(pattern) ?? (await this.#compilePrefilter(pattern, request));
      this.#checkActive(request.signal);
      if (!table || request.tableBytes + getTableSize(table) > request.limits.maxTableBytes) continue;
      request.tableBytes += getTableSize(table);
      tableFilter[key] = table;
    }
  }

  async #compilePrefilter(pattern: string, request: CompileRequest): Promise<CompileResult> {
    const timeoutMs = Math.min(request.limits.maxCompileMs - request.elapsedMs, FAST_TIMEOUT_MS);
    if (timeoutMs <= 0) return {};
    const job = { pattern, maxStates: FAST_MAX_STATES, timeoutMs };
    const reply = await this.#executors.compiling.run('compilePrefilter', job, request.signal);
    request.elapsedMs += reply.elapsedMs;
    // A timeout is not cached, because it may be due to system load.
    if (reply.outcome !== 'done') return {};
    const result = { table: reply.output };
    this.#prefilters.set(pattern, result, estimateEntrySize(pattern, result));
    return result;
  }
}

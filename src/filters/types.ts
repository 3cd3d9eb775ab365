import type { TableFilter } from '../engine/kernels/lwes.js';

/** Matches an event whose name fully matches `name`, and whose `attribute` has a text that fully matches `value`. */
export interface Filter {
  name: string;
  attribute: string;
  value: string;
}

export interface FilterLimits {
  /** Filters in one list. Default 64. */
  maxFilters?: number;
  /** UTF-8 bytes in one pattern. Default 1,024. */
  maxPatternBytes?: number;
  /** Bytes in all the tables of one list. Default 16 MiB. */
  maxTableBytes?: number;
  /** Thread time for compiling one list. Default 10,000. */
  maxCompileMs?: number;
  /** Thread time for checking one event against the patterns that have no table. Default 1,000. */
  maxMatchMs?: number;
}

/** Checks, off the event loop, the patterns that are too large for a table. */
export interface SlowFilter {
  /**
   * Returns the matching records, in order. Rejects with a `LimitError` if one event exceeds the time or memory limit.
   */
  filterBatch(batch: Buffer): Promise<Buffer>;
  close(): void;
}

export interface CompiledFilters {
  /** For a pattern that `slow` evaluates, the table is a prefilter, or is absent and matches everything. */
  tables: TableFilter[];
  slow?: SlowFilter;
}

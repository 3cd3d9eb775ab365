import type { Dfa } from '../../engine/kernels/dfa.js';

/** The patterns of one filter that have no table. */
export interface SlowCheck {
  name?: string;
  attribute: string;
  value?: string;
}

/** The jobs of the filter threads. Each is interrupted after `timeoutMs`. */
export interface Jobs {
  /** Compiles `pattern`. The output is `undefined` if the DFA exceeds `maxStates`. */
  compileTable(input: { pattern: string; maxStates: number; timeoutMs: number }): JobResult<Dfa | undefined>;
  /** Like `compileTable`, for a relaxed pattern whose DFA rejects most non-matching texts. */
  compilePrefilter: Jobs['compileTable'];
  /** Checks that the pattern can be matched without a table. */
  validatePattern(input: { pattern: string; timeoutMs: number }): JobResult<void>;
  /** Processes a prefix of `records`: `processedBytes` is its size, and `matchedRecords` are its matching records. */
  matchRecords(input: { checks: SlowCheck[]; records: Uint8Array; timeoutMs: number }): JobResult<MatchProgress>;
}

export interface MatchProgress {
  processedBytes: number;
  matchedRecords: Uint8Array;
}

export type JobResult<Output> = { elapsedMs: number } & (
  | { outcome: 'done'; output: Output }
  | { outcome: 'rejected'; reason: string }
  | { outcome: 'timeout' | 'memory' }
);

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Comparison, Trial, TrialOptions } from '../harness/comparison.ts';

/** Creates a temporary directory for each trial, and removes it afterwards. */
export function withTemporaryDirectory(
  measure: (options: TrialOptions, directory: string) => Promise<Trial>,
): Comparison['measure'] {
  return (options) => {
    const directory = mkdtempSync(join(tmpdir(), 'hotrail-bench-'));
    return measure(options, directory).finally(() => rmSync(directory, { recursive: true }));
  };
}

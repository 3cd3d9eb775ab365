import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';

/** Creates an empty directory that is removed when the test finishes. */
export function createTemporaryDirectory() {
  const directory = mkdtempSync(join(tmpdir(), 'hotrail-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

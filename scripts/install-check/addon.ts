import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';

/** The newest symbol versions that Node 26 itself requires. */
const MAX_VERSIONS: Record<string, string> = { GLIBC: '2.28', GLIBCXX: '3.4.21', CXXABI: '1.3.11', GCC: '4.3.0' };

/** Checks that the addon installed in `project` requires no newer system library than Node does. */
export function checkSymbolVersions(project: string): void {
  if (process.platform !== 'linux' || process.arch !== 'x64') return;
  const addon = join(project, 'node_modules/hotrail/prebuilds/linux-x64/hotrail.node');
  const headers = execFileSync('objdump', ['--private-headers', addon], { encoding: 'utf8' });
  const versions = [...headers.matchAll(/ ([A-Z]+)_(\S+)$/gm)].filter(([, library]) => library in MAX_VERSIONS);
  assert.ok(versions.length > 0, `objdump listed no symbol versions for ${addon}`);
  for (const [, library, version] of versions) {
    const limit = MAX_VERSIONS[library];
    const isSupported = version.localeCompare(limit, 'en', { numeric: true }) <= 0;
    assert.ok(isSupported, `The addon requires ${library}_${version}, and the limit is ${limit}`);
  }
}

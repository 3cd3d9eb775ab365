// npm run sanitize: the receive ring under TSan, then the addon's tests under ASan and UBSan.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { buildWithSanitizers } from './clang.ts';
import { runCommand } from './run.ts';

const ADDON_TESTS = ['test/engine/misuse', 'test/address', 'test/lwes', 'test/codec'];
const FLAGS = '-fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1';

async function checkRing(): Promise<void> {
  const program = await buildWithSanitizers('receiver_race', 'udp', 'thread');
  await runCommand(program, [], { env: { ...process.env, TSAN_OPTIONS: 'halt_on_error=1' } });
  console.log('TSan found no data race in the receive ring.');
}

/** Builds in the directory `copy`, so that the checkout's addon is not replaced. */
async function checkAddon(copy: string): Promise<void> {
  for (const path of ['package.json', 'binding.gyp', 'vitest.config.ts', 'bench', 'native', 'dist', 'test']) {
    cpSync(path, join(copy, path), { recursive: true });
  }
  symlinkSync(resolve('node_modules'), join(copy, 'node_modules'));
  const gyp = ['node_modules/node-gyp/bin/node-gyp.js', 'rebuild', '--jobs=max', '--loglevel=error'];
  await runCommand(process.execPath, gyp, { cwd: copy, env: { ...process.env, CXXFLAGS: FLAGS, LDFLAGS: FLAGS } });
  const prebuilds = join(copy, `prebuilds/${process.platform}-${process.arch}`);
  mkdirSync(prebuilds, { recursive: true });
  cpSync(join(copy, 'build/Release/hotrail.node'), join(prebuilds, 'hotrail.node'));
  const env = {
    ...process.env,
    LD_PRELOAD: execFileSync('g++', ['-print-file-name=libasan.so'], { encoding: 'utf8' }).trim(),
    // Node does not free its memory at exit, so leak detection is off. The fuzz targets detect leaks in the kernels.
    ASAN_OPTIONS: 'detect_leaks=0:allocator_may_return_null=1',
  };
  await runCommand(process.execPath, ['node_modules/vitest/vitest.mjs', 'run', '--project=native', ...ADDON_TESTS], {
    cwd: copy,
    env,
  });
}

await checkRing();
const copy = mkdtempSync(join(tmpdir(), 'hotrail-sanitize-'));
await checkAddon(copy).finally(() => rmSync(copy, { recursive: true }));

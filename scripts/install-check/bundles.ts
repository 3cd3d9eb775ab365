import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'rolldown';
import { startBroker } from '../../bench/harness/brokers.ts';
import { userEnv } from './project.ts';

const TIMEOUT_MS = 120_000;
const run = (command: string, args: string[], cwd: string) =>
  promisify(execFile)(command, args, { cwd, env: userEnv, timeout: TIMEOUT_MS });

interface BundleOptions {
  bundler: 'esbuild' | 'rolldown';
  format: 'esm' | 'cjs';
  isExternal: boolean;
}

/** Bundles `project`'s app/ into `outputDirectory`, as docs/packaging.md describes, and returns the file names. */
async function bundleApplication(project: string, outputDirectory: string, options: BundleOptions): Promise<string[]> {
  const { bundler, format, isExternal } = options;
  const extension = format === 'esm' ? 'mjs' : 'cjs';
  const input = ['app/main.mjs', 'app/worker.mjs'];
  if (bundler === 'esbuild') {
    const args = ['--bundle', '--platform=node', `--format=${format}`, ...(isExternal ? ['--external:hotrail'] : [])];
    const output = [`--outdir=${outputDirectory}`, `--out-extension:.js=.${extension}`, '--log-level=warning'];
    const { stderr } = await run(join(project, 'node_modules/.bin/esbuild'), [...input, ...args, ...output], project);
    assert.equal(stderr, '');
  } else {
    const fileNames = { entryFileNames: `[name].${extension}`, chunkFileNames: `[name]-[hash].${extension}` };
    const external = isExternal ? /^hotrail($|\/)/ : [];
    await build({
      cwd: project,
      input,
      platform: 'node',
      external,
      output: { dir: outputDirectory, format, ...fileNames },
    });
  }
  return [`main.${extension}`, `worker.${extension}`];
}

/** Runs app/main.mjs bundled in each way, in directories of `root`. `project` has hotrail and esbuild installed. */
export async function checkBundles(root: string, project: string): Promise<void> {
  cpSync(join(import.meta.dirname, 'app'), join(project, 'app'), { recursive: true });
  const brokers = await Promise.all([startBroker('redis'), startBroker('nats', 'jetstream { store_dir: "." }')]);
  const checkBundle = async (options: BundleOptions): Promise<void> => {
    const name = `${options.bundler}-${options.format}${options.isExternal ? '-external' : ''}`;
    console.log(`Checking the bundle ${name}`);
    const directory = join(root, name);
    mkdirSync(directory);
    const files = await bundleApplication(project, directory, options);
    if (options.isExternal) symlinkSync(join(project, 'node_modules'), join(directory, 'node_modules'));
    const { stdout } = await run(process.execPath, [...files, name, ...brokers.map(({ url }) => url)], directory);
    const expected = options.isExternal ? { engine: 'native', hasStore: true } : { engine: 'pure', hasStore: false };
    assert.deepEqual(JSON.parse(stdout), expected);
  };
  try {
    for (const isExternal of [false, true]) {
      for (const format of ['esm', 'cjs'] as const) {
        await Promise.all(
          (['esbuild', 'rolldown'] as const).map((bundler) => checkBundle({ bundler, format, isExternal })),
        );
      }
    }
  } finally {
    await Promise.all(brokers.map((broker) => broker.stop()));
  }
}

// Installs dependencies, builds the addon and compiles the TypeScript.
import { spawnSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, readdirSync, renameSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

/** Progress goes to stderr, so that `npm pack --json` and piped benchmarks stay parseable. */
function runCommand(command, ...args) {
  return (
    spawnSync(command, args, { stdio: ['ignore', 2, 2], shell: command === 'npm' && process.platform === 'win32' })
      .status === 0
  );
}

function exitWithError(reason) {
  console.error(`hotrail: ${reason}`);
  process.exit(1);
}

const getModifiedTime = (path) => (existsSync(path) ? statSync(path).mtimeMs : 0);
const listFiles = (directory) => readdirSync(directory, { recursive: true }).map((name) => join(directory, name));

function installDependencies() {
  const npmIsInstalling = process.env.npm_lifecycle_event === 'prepare' && existsSync('node_modules/typescript');
  if (npmIsInstalling || getModifiedTime('node_modules/.package-lock.json') >= getModifiedTime('package-lock.json'))
    return;
  if (!runCommand('npm', 'ci', '--ignore-scripts', '--include=dev'))
    exitWithError('the dependencies could not be installed');
}

function buildAddon() {
  const directory = `prebuilds/${process.platform}-${process.arch}`;
  const addon = `${directory}/hotrail.node`;
  if (['binding.gyp', ...listFiles('native')].every((path) => getModifiedTime(path) < getModifiedTime(addon))) return;
  console.error('hotrail: compiling the addon');
  const gyp = 'node_modules/node-gyp/bin/node-gyp.js';
  if (!runCommand(process.execPath, gyp, 'configure', 'build', '--jobs=max', '--loglevel=error')) {
    rmSync(addon, { force: true });
    if (process.env.CI && process.env.npm_lifecycle_event !== 'prepare') exitWithError('the addon did not compile');
    console.error('hotrail: the addon did not compile (it needs python3, make and C++20), so the pure engine will run');
    return;
  }
  mkdirSync(directory, { recursive: true });
  // A rename does not affect a process that has the old addon mapped.
  copyFileSync('build/Release/hotrail.node', `${addon}.new`);
  renameSync(`${addon}.new`, addon);
}

function compile() {
  rmSync('dist', { recursive: true, force: true });
  for (const project of ['.', 'src/monitoring/page']) {
    if (!runCommand(process.execPath, 'node_modules/typescript/bin/tsc', '-p', project))
      exitWithError('the code did not compile');
  }
}

/** The live page makes no external requests, so it includes a copy of uPlot. */
function copyPageFiles() {
  const page = 'dist/monitoring/page';
  for (const name of readdirSync('src/monitoring/page').filter((name) => !/\.(ts|json)$/.test(name))) {
    copyFileSync(`src/monitoring/page/${name}`, `${page}/${name}`);
  }
  const uplot = { 'dist/uPlot.esm.js': 'uplot.js', 'dist/uPlot.min.css': 'uplot.css', LICENSE: 'uplot-license.txt' };
  for (const [from, to] of Object.entries(uplot)) copyFileSync(`node_modules/uplot/${from}`, `${page}/${to}`);
}

installDependencies();
buildAddon();
compile();
copyPageFiles();
if (!runCommand(process.execPath, 'scripts/bundle.ts')) exitWithError('the code could not be bundled');

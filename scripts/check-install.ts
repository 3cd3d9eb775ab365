// npm run check:install: installs the package into empty projects, as users do, and runs it there.
import assert from 'node:assert/strict';
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { pathToFileURL } from 'node:url';
import { WebSocket } from 'ws';
import { checkSymbolVersions } from './install-check/addon.ts';
import { checkBundles } from './install-check/bundles.ts';
import { createProject, installWithNpm, userEnv } from './install-check/project.ts';
import { runCommand } from './run.ts';

const manifest = JSON.parse(readFileSync('package.json', 'utf8'));
const ENTRIES = Object.keys(manifest.exports)
  .filter((path) => !path.endsWith('.json'))
  .map((path) => join('hotrail', path));
const NO_COMPILER = { CC: 'false', CXX: 'false' };
const PEERS = Object.entries(manifest.peerDependencies ?? {}).map(([name, range]) => `${name}@${range}`);
const TOOLS = ['esbuild@0.28', 'pnpm@12'];
const root = mkdtempSync(join(tmpdir(), 'hotrail-install-'));

function checkLoading(cwd: string, engine: string): void {
  const loaders = { module: 'await import', commonjs: 'require' };
  for (const [type, load] of Object.entries(loaders)) {
    const script = `${ENTRIES.map((entry) => `${load}('${entry}');`).join('')} console.log((${load}('hotrail')).engine)`;
    const { stdout, stderr } = spawnSync(process.execPath, [`--input-type=${type}`, '-e', script], {
      cwd,
      env: userEnv,
    });
    assert.equal(String(stdout), `${engine}\n`, String(stderr));
    assert.equal(String(stderr).includes('HOTRAIL_PURE_ENGINE'), engine === 'pure');
  }
}

async function checkTypes(cwd: string): Promise<void> {
  const program = `${ENTRIES.map((entry, index) => `export * as entry${index} from '${entry}';`).join('\n')}
    import { createRouter } from 'hotrail';
    createRouter<{ 'a.b': number }>().subscribe('a.?', ({ value }) => value.toFixed());`;
  for (const file of ['use.mts', 'use.cts']) writeFileSync(join(cwd, file), program);
  const options = ['--noEmit', '--strict', '--module', 'nodenext', '--target', 'es2022', '--types', 'node'];
  await runCommand(process.execPath, [resolve('node_modules/typescript/bin/tsc'), ...options, 'use.mts', 'use.cts'], {
    cwd,
  });
}

/** Checks that the installed command receives a UDP event from its demo emitter and serves it through a filter. */
async function checkGateway(cwd: string): Promise<void> {
  const port = 20_000 + (process.pid % 10_000);
  const args = ['serve', '-p', '0', '-e', `127.0.0.1:${port}`];
  const server = spawn('node_modules/.bin/hotrail', args, { cwd, env: userEnv, timeout: 30_000 });
  const exited = once(server, 'exit');
  let url: string | undefined;
  for await (const line of createInterface(server.stderr)) {
    url = /ws:\/\/\S+/.exec(line)?.[0];
    if (url) break;
  }
  assert.ok(url, 'hotrail serve did not start');
  const client = new WebSocket(url);
  await once(client, 'open');
  const filters = [{ name: 'Cl(i|o)ck', attribute: 'url', value: 'https?://[a-z.]+' }];
  client.send(JSON.stringify({ ip: '127.0.0.1', port, batchSize: 1, requests: { '': ['url'] }, filters }));
  const [reply] = await once(client, 'message');
  assert.deepEqual(JSON.parse(reply).data, [{ name: 'Click', attrs: { url: 'http://www.example.com' } }]);
  server.kill('SIGTERM');
  assert.deepEqual(await exited, [0, null]);
}

/** Installs `tarball` with the setting that docs/packaging.md gives, and opens a store without any build script. */
async function checkPnpm(pnpm: string, tarball: string): Promise<void> {
  const cwd = createProject(root, 'with pnpm');
  const setting = /```yaml\n(.*?)```/s.exec(readFileSync('docs/packaging.md', 'utf8'))?.[1];
  assert.ok(setting, 'docs/packaging.md has no YAML block');
  writeFileSync(join(cwd, 'pnpm-workspace.yaml'), setting);
  const options = { cwd, env: { ...userEnv, ...NO_COMPILER } };
  await runCommand(pnpm, ['add', '--prefer-offline', '--loglevel=error', tarball, ...PEERS], options);
  checkLoading(cwd, 'native');
  await checkGateway(cwd);
  await runCommand(process.execPath, ['-e', "require('hotrail').createRouter({ store: 'data' }).close()"], options);
}

try {
  const [{ filename }] = JSON.parse(String(execFileSync('npm', ['pack', '--json', '--pack-destination', root])));
  const tarball = join(root, filename);
  const nodeTypes = `@types/node@${manifest.devDependencies['@types/node']}`;
  const packed = await installWithNpm(
    root,
    'the tarball',
    ['--ignore-scripts', tarball, nodeTypes, ...PEERS, ...TOOLS],
    NO_COMPILER,
  );
  checkLoading(packed, 'native');
  await checkTypes(packed);
  await checkGateway(packed);
  checkSymbolVersions(packed);
  await checkBundles(root, packed);
  await checkPnpm(join(packed, 'node_modules/.bin/pnpm'), tarball);

  const url = `git+${pathToFileURL('.').href}#${String(execFileSync('git', ['rev-parse', 'HEAD'])).trim()}`;
  for (const [name, engine, env] of [
    ['from git', 'native', {}],
    ['from git with no compiler', 'pure', NO_COMPILER],
  ] as const) {
    const project = await installWithNpm(root, name, [url, ...PEERS], env);
    checkLoading(project, engine);
    await checkGateway(project);
  }
  console.log('All installation methods passed.');
} finally {
  rmSync(root, { recursive: true });
}

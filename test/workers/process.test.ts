import { cpSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, run, runProgram } from '../core/support.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { createModuleUrl } from './support.js';

const formatWorkerUrl = (source) => JSON.stringify(createModuleUrl(source).href);

/** A project with a copy of the package under node_modules, in a directory whose name a URL must escape. */
function createProject(files) {
  const directory = join(createTemporaryDirectory(), 'my app #1');
  const installed = join(directory, 'node_modules/hotrail');
  mkdirSync(installed, { recursive: true });
  for (const part of ['package.json', 'dist', 'prebuilds']) {
    cpSync(join(ROOT, part), join(installed, part), { recursive: true });
  }
  symlinkSync(join(ROOT, 'node_modules'), join(installed, 'node_modules'));
  for (const [name, source] of Object.entries(files)) writeFileSync(join(directory, name), source);
  return directory;
}

test('an installed package runs ESM and CommonJS workers, and hotrail/pure loads no addon in them', async () => {
  const report = (name) => `({ value }, { publish }) => publish('out', ['${name}', base + value.get('n'), hasAddon()])`;
  const common = `
    let base;
    const hasAddon = () => process.report.getReport().sharedObjects.some((path) => path.endsWith('hotrail.node'));
    const setup = ({ data }) => { base = data; };`;
  const directory = createProject({
    'modern.mjs': `${common} export { setup }; export default ${report('modern')};`,
    'classic.cjs': `${common} module.exports = Object.assign(${report('classic')}, { setup });`,
    'compiled.js': `${common} exports.__esModule = true; exports.setup = setup; exports.default = ${report('compiled')};`,
    'main.cjs': `
      const { createRouter, lwes } = require(process.argv[2]);
      const router = createRouter();
      const out = [];
      router.subscribe('out', ({ value }) => out.push(value));
      for (const file of ['modern.mjs', 'classic.cjs', 'compiled.js']) {
        router.subscribe('in', { worker: require.resolve('./' + file), threads: 1, data: 40 });
      }
      router.publish('in', lwes.view(lwes.encode('Count', { n: 2 })));
      router.close().then(() => console.log(JSON.stringify(out.sort())));`,
  });
  for (const entry of ['hotrail', 'hotrail/pure']) {
    const native = entry === 'hotrail' && process.env.HOTRAIL_ENGINE === 'native';
    const { stdout } = await run(process.execPath, [join(directory, 'main.cjs'), entry]);
    expect(JSON.parse(stdout)).toEqual(['classic', 'compiled', 'modern'].map((name) => [name, 42, native]));
  }
});

test('piscina loads at first use; threads keep the process alive while they have work, and no longer', async () => {
  const source = 'export default async ({ value }) => { await sleep(5); console.log(value); console.log(-value); }';
  const { stdout, stderr } = await runProgram(`
    import { createRequire } from 'node:module';
    const loaded = () => Object.keys(createRequire(import.meta.url).cache).some((path) => path.includes('/piscina/'));
    const router = createRouter();
    console.log(loaded());
    router.subscribe('in', { worker: ${formatWorkerUrl(source)}, threads: 1 });
    console.log(loaded());
    for (const n of [1, 2]) router.publish('in', n);`);
  expect([stdout.split('\n'), stderr]).toEqual([['false', 'true', '1', '-1', '2', '-2', ''], '']);
});

test('terminating threads during native calls does not crash the process', async () => {
  const source = `
    import { createMatcher, createRouter, lwes } from ${JSON.stringify(new URL('../../dist/index.js', import.meta.url))};
    export default async (_, { data }) => {
      await lwes.listen(createRouter(), { ip: '127.0.0.1', port: 0 });
      const datagram = lwes.encode('Busy', { text: 'x'.repeat(2000) });
      const matcher = createMatcher();
      for (let n = 0; ; n++) {
        if (n === 100) Atomics.add(data, 0, 1);
        matcher.add('a.?.' + (n % 5000), n % 5000);
        matcher.match('a.b.' + n);
        lwes.decode(datagram);
        try { lwes.decode(datagram.subarray(0, 50)); } catch {}
      }
    }`;
  const { stdout } = await runProgram(`
    for (let round = 0; round < 4; round++) {
      const data = new Int32Array(new SharedArrayBuffer(4));
      const router = createRouter({ onError() {} });
      await router.subscribe('in', { worker: ${formatWorkerUrl(source)}, threads: 2, data }).ready;
      for (const n of [1, 2]) router.publish('in', n);
      while (Atomics.load(data, 0) < 2) await new Promise((resolve) => setTimeout(resolve, 2));
      await router.close({ timeout: round }).catch((error) => console.log(error.abandoned.workers));
    }`);
  expect(stdout).toBe('2\n'.repeat(4));
});

test('the ingestion example enriches every event', async () => {
  const { stdout, stderr } = await run(process.execPath, ['examples/ingestion.ts']);
  const summary = '10 visitors, the most active with 200 views; 20 rejected';
  expect([stdout, stderr]).toEqual([`visit.news: 500\nvisit.shop: 1480\n${summary}\n`, '']);
});

test('without close, the process lives until a replacement thread has handled the queue', async () => {
  const source = `
    export function setup({ data }) {
      const start = Atomics.add(data, 0, 1);
      if (start === 1) throw new Error('database is down');
    }
    export default ({ value }) => (value === 'exit' ? process.exit() : console.log(value))`;
  const { stdout } = await runProgram(`
    const data = new Int32Array(new SharedArrayBuffer(4));
    const held = setInterval(() => {}, 1000);
    const router = createRouter({
      onError({ code }) {
        if (code !== 'ERR_WORKER_START') return;
        clearInterval(held);
        setImmediate(() => router.publish('in', 'handled'));
      },
    });
    router.subscribe('in', { worker: ${formatWorkerUrl(source)}, threads: 1, data });
    router.publish('in', 'exit');`);
  expect(stdout).toBe('handled\n');
});

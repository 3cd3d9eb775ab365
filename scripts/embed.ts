// Writes dist/embedded/: modules that contain what Hotrail would otherwise read from files, so that an application's
// bundler can include it. src/packaging/libraries.ts loads them.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { type InputOptions, type Plugin, rolldown } from 'rolldown';
import { EMBEDDED_TASKS, THREAD_PROGRAMS } from '#internal/packaging/libraries.js';

const OUTPUT_DIRECTORY = 'dist/embedded';
const PAGE_DIRECTORY = 'dist/monitoring/page';
const PISCINA_MAIN = createRequire(import.meta.url).resolve('piscina');
const SOURCE_WORKER = resolve('dist/packaging/source-worker.js');

const libraryDirectories = new Set([resolve('node_modules/uplot')]);

function writeValueModule(name: string, value: unknown): void {
  // V8 scans one-byte source faster.
  const escapeCharacter = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  const literal = JSON.stringify(value).replace(/[\u0080-\uffff]/g, escapeCharacter);
  writeFileSync(join(OUTPUT_DIRECTORY, `${name}.cjs`), `module.exports = ${literal};\n`);
}

/** Returns one CommonJS module that needs only built-in modules. */
async function generateModule(input: string, plugin: Plugin, transform: InputOptions['transform']): Promise<string> {
  // piscina loads @napi-rs/nice only for an option that Hotrail does not set.
  const external = [/\/embedded\//, '@napi-rs/nice'];
  await using build = await rolldown({ input, platform: 'node', external, plugins: [plugin], transform });
  const minify = { compress: false, mangle: false };
  const [chunk] = (await build.generate({ format: 'cjs', codeSplitting: false, comments: false, minify })).output;
  for (const id of chunk.moduleIds) {
    const directory = /^.*node_modules[\\/](@[^\\/]+[\\/])?[^\\/]+/.exec(id)?.[0];
    if (directory) libraryDirectories.add(directory);
  }
  return chunk.code;
}

async function embedPiscina(): Promise<void> {
  const plugin: Plugin = {
    name: 'source-worker',
    resolveId: (id, importer) => (id === 'node:worker_threads' && importer !== SOURCE_WORKER ? SOURCE_WORKER : null),
  };
  const code = await generateModule(PISCINA_MAIN, plugin, { define: { __dirname: "''" } });
  writeFileSync(join(OUTPUT_DIRECTORY, 'piscina.cjs'), code);
}

/** The program is piscina's thread module and the tasks at `path`, with a `require` that connects the two. */
async function embedThreadProgram(name: string, path: string): Promise<void> {
  const entry = `export * from ${JSON.stringify(resolve('dist', path))};
    import ${JSON.stringify(join(dirname(PISCINA_MAIN), 'worker.js'))};`;
  const plugin: Plugin = {
    name: 'thread-entry',
    resolveId: (id) => (id === name ? id : null),
    load: (id) => (id === name ? entry : null),
  };
  const code = await generateModule(name, plugin, { define: { 'import.meta.url': `'hotrail:${name}'` } });
  const source = `const exports = {};
const require = (id) => (id === '${EMBEDDED_TASKS}' ? exports : process.getBuiltinModule(id));
(() => {${code}})();
//# sourceURL=hotrail:${name}`;
  writeValueModule(name, source);
}

function embedPage(): void {
  const names = readdirSync(PAGE_DIRECTORY);
  writeValueModule(
    'page',
    Object.fromEntries(names.map((name) => [name, readFileSync(join(PAGE_DIRECTORY, name), 'utf8')])),
  );
}

function writeLicenses(): void {
  const licenses = [...libraryDirectories].sort().map((directory) => {
    const { name, version, license } = JSON.parse(readFileSync(join(directory, 'package.json'), 'utf8'));
    const files = readdirSync(directory).filter((file) => /^licen[sc]e/i.test(file));
    return [
      `${name} ${version} (${license})`,
      ...files.map((file) => readFileSync(join(directory, file), 'utf8')),
    ].join('\n\n');
  });
  writeFileSync(join(OUTPUT_DIRECTORY, 'hotrail-licenses.txt'), licenses.join('\n\n'));
}

export async function writeEmbeddedModules(): Promise<void> {
  mkdirSync(OUTPUT_DIRECTORY, { recursive: true });
  embedPage();
  const programs = Object.entries(THREAD_PROGRAMS).map(([name, { path }]) => embedThreadProgram(name, path));
  await Promise.all([embedPiscina(), ...programs]);
  writeLicenses();
}

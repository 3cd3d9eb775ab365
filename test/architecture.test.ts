import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { dirname, extname, join, normalize } from 'node:path';
import { expect, test } from 'vitest';

/** The entries of each row of the layout table in the docs, top row first. */
const LAYERS = readFileSync('docs/architecture.md', 'utf8')
  .split('\n')
  .filter((line) => line.startsWith('| `src/'))
  .map((line) => Array.from(line.split('|')[1].matchAll(/`(src\/.+?)`/g), ([, entry]) => entry));
const ENTRIES = LAYERS.flat().sort((a, b) => b.length - a.length);

const getEntry = (file) => ENTRIES.find((entry) => file.startsWith(entry));
const getLayerIndex = (file) => LAYERS.findIndex((layer) => layer.includes(getEntry(file)));
const listFiles = (directory, suffix) =>
  readdirSync(directory, { recursive: true, encoding: 'utf8' })
    .map((name) => join(directory, name))
    .filter((file) => suffix.test(file));

const SOURCE_FILES = listFiles('src', /\.ts$/);
/** Every relative import, findIncluders dynamic imports, type imports and module augmentations. */
const IMPORTS = SOURCE_FILES.flatMap((from) =>
  Array.from(readFileSync(from, 'utf8').matchAll(/(?:from |import[ (]|declare module )'(\.[^']+)'/g), ([, path]) => ({
    from,
    to: join(dirname(from), path).replace(/\.js$/, '.ts'),
  })),
);
const findImports = (predicate) => IMPORTS.filter(predicate).map(({ from, to }) => `${from} -> ${to}`);

test('the layout table covers every source file, and lists only paths that exist', () => {
  expect(SOURCE_FILES.filter((file) => getEntry(file) === undefined)).toEqual([]);
  expect(ENTRIES.filter((entry) => !existsSync(entry))).toEqual([]);
});

test('every source file that the architecture page names exists', () => {
  const paths = readFileSync('docs/architecture.md', 'utf8').match(/(?<=`)[\w/-]+\.ts(?=`)/g);
  expect(paths.filter((path) => !existsSync(path) && !SOURCE_FILES.some((file) => file.endsWith(`/${path}`)))).toEqual(
    [],
  );
});

test('a file imports only from its own entry and from lower rows', () => {
  expect(IMPORTS.length).toBeGreaterThan(500);
  expect(
    findImports(({ from, to }) => getEntry(from) !== getEntry(to) && getLayerIndex(to) <= getLayerIndex(from)),
  ).toEqual([]);
});

test('adapters reach the internals of the core only through AdapterHost', () => {
  const allowedEntries = ['adapter-host.ts', 'public.ts', 'router.ts', ''].map((name) => `src/core/${name}`);
  const isInternal = (file) => file.startsWith('src/core/') && !allowedEntries.includes(getEntry(file));
  expect(findImports(({ from, to }) => /^src\/(adapters|channels|monitoring)\//.test(from) && isInternal(to))).toEqual(
    [],
  );
});

test('no files import each other in a cycle', () => {
  const importsByFile = Map.groupBy(IMPORTS, ({ from }) => from);
  const visited = new Set();
  const findCycles = (file, path) => {
    if (path.includes(file)) return [[...path.slice(path.indexOf(file)), file].join(' -> ')];
    if (visited.has(file)) return [];
    visited.add(file);
    return (importsByFile.get(file) ?? []).flatMap(({ to }) => findCycles(to, [...path, file]));
  };
  expect(SOURCE_FILES.flatMap((file) => findCycles(file, []))).toEqual([]);
});

const STATIC_IMPORT = /^(?:import|export) (?!type )(?:[^;'"]*from )?['"]([^'"]+)['"]/gm;

/** Returns the packages that `entry`, a source file or a built one, imports statically. */
function findLibraries(entry: string): string[] {
  const [files, libraries] = [new Set([entry]), new Set<string>()];
  for (const file of files) {
    for (const [, path] of readFileSync(file, 'utf8').matchAll(STATIC_IMPORT)) {
      if (path.startsWith('.')) files.add(join(dirname(file), path).replace(/\.js$/, extname(entry)));
      else if (!isBuiltin(path)) libraries.add(path);
    }
  }
  return [...libraries];
}

test('bundling adds no library to an entry, a thread, or a module that is loaded on demand', () => {
  const entries = Object.values<string>(JSON.parse(readFileSync('package.json', 'utf8')).exports);
  const lazyModules = SOURCE_FILES.flatMap((file) =>
    Array.from(readFileSync(file, 'utf8').matchAll(/(?:import|new URL)\('(\.[^']+\.js)'/g), ([, path]) =>
      join(dirname(file), path).replace('src', 'dist'),
    ),
  );
  const modules = [...entries.map(normalize), ...lazyModules].filter((file) => file.endsWith('.js'));
  const added = modules.flatMap((file) => {
    const expected = findLibraries(file.replace('dist', 'src').replace(/\.js$/, '.ts'));
    if (file.startsWith('dist/cli/')) expected.push('commander');
    if (file.startsWith('dist/transports/redis/')) expected.push('ioredis');
    if (file.startsWith('dist/adapters/gateway/')) expected.push('ws', 'json5');
    return findLibraries(file).flatMap((library) => (expected.includes(library) ? [] : `${file}: ${library}`));
  });
  expect(modules.length).toBeGreaterThan(25);
  expect(added).toEqual([]);
});

test('kernels include no Node header, and only the sockets and the page allocator include system headers', () => {
  const findIncluders = (header: RegExp) =>
    listFiles('native/kernels', /\.(cc|h)$/).filter((file) => header.test(readFileSync(file, 'utf8')));
  expect(findIncluders(/#include [<"](napi|node|binding)/)).toEqual([]);
  expect(findIncluders(/#include <(sys\/|linux\/|unistd)/).sort()).toEqual([
    'native/kernels/trie/table_allocator.h',
    'native/kernels/udp/inbound.cc',
    'native/kernels/udp/outbound.cc',
    'native/kernels/udp/posix.h',
  ]);
});

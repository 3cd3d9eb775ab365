// Node takes three times as long to load the library from its many files as from a few. This bundles the modules that are
// loaded together, and leaves each as a file of re-exports, so that every path still exports the same objects.
import { dirname, relative, resolve } from 'node:path';
import { type InputOptions, type Plugin, rolldown } from 'rolldown';
import { writeEmbeddedModules } from './embed.ts';
import { lazyBuiltins } from './lazy-builtins.ts';

const DIST = resolve('dist');
const LOCATION_MODULE = resolve(DIST, 'packaging/location.js');
const CORE = 'core';
/**
 * Modules share a bundle when the same roots load them, so that no root gains a library that it did not need. A module
 * that is loaded on demand must be a root too, if it shares modules with one that has a library.
 */
const ROOTS = {
  [CORE]: 'pure.js',
  index: 'index.js',
  listener: 'adapters/lwes/listener.js',
  udp: 'adapters/udp/index.js',
  filters: 'filters/compiler.js',
  journal: 'lwes/journal/reader.js',
  streams: 'streams/registry.js',
  gateway: 'gateway.js',
  monitoring: 'monitoring/index.js',
  metrics: 'monitoring/metrics.js',
  autorouter: 'adapters/autorouter/index.js',
  http: 'adapters/http/index.js',
  redis: 'transports/redis/index.js',
  nats: 'transports/nats/index.js',
  cli: 'cli/program.js',
  // Shell scripts run these once for each message.
  emit: 'cli/traffic/emit.js',
  pub: 'cli/messaging/pub.js',
};

const getPathInDist = (file: string) => relative(DIST, file).replaceAll('\\', '/');
const isLibrary = (id: string) => !id.startsWith('.') && !id.startsWith(DIST);

/** Preserves the paths of dynamic imports and embedded modules. */
const preservePaths: Plugin = {
  name: 'stay-in-place',
  resolveId: (source) => (source.startsWith('../embedded/') ? { id: source, external: 'absolute' } : null),
  resolveDynamicImport: (source, importer = '') =>
    isLibrary(source) ? false : { id: `../${getPathInDist(resolve(dirname(importer), source))}`, external: 'absolute' },
  transform(code, id) {
    if (id.startsWith(DIST) && id !== LOCATION_MODULE && code.includes('import.meta.'))
      this.error(`${getPathInDist(id)} uses import.meta, which is wrong in a bundle; use src/packaging/ instead`);
  },
};
const common: InputOptions = { platform: 'node', external: isLibrary, plugins: [preservePaths] };

// The live page loads the gateway's client as one file in its own directory.
const client = await rolldown({ input: resolve(DIST, 'client/index.js'), platform: 'browser' });
await client.write({ file: resolve(DIST, 'monitoring/page/client.js'), comments: false });

await writeEmbeddedModules();

const rootsByModule = new Map<string, string[]>();
for (const [name, root] of Object.entries(ROOTS)) {
  const [{ moduleIds }] = (await (await rolldown({ ...common, input: resolve(DIST, root) })).generate()).output;
  for (const id of moduleIds) if (id.startsWith(DIST)) rootsByModule.set(id, [...(rootsByModule.get(id) ?? []), name]);
}

function getBundleName(id: string): string {
  const roots = rootsByModule.get(id) ?? [CORE];
  return roots.includes(CORE) ? CORE : roots.join('-');
}

// A group absorbs its modules' imports, so groups that more roots share have a higher priority.
const countRoots = (name: string) => (name === CORE ? Object.keys(ROOTS).length : name.split('-').length);
const groups = [...new Set([...rootsByModule.keys()].map(getBundleName))].map((name) => ({
  name,
  test: (id: string) => getBundleName(id) === name,
  priority: countRoots(name),
}));
const input = Object.fromEntries([...rootsByModule.keys()].map((id) => [getPathInDist(id), id]));
// The global `Buffer` is an accessor, which optimized code has to call at each use.
const inject: Record<string, [string, string]> = { Buffer: ['node:buffer', 'Buffer'] };
const bundle = await rolldown({ ...common, input, preserveEntrySignatures: 'strict', transform: { inject } });
await bundle.write({
  dir: DIST,
  entryFileNames: '[name]',
  chunkFileNames: 'bundles/[name].js',
  codeSplitting: { groups },
  // The .d.ts files keep the comments.
  comments: false,
  // V8 scans one-byte source faster.
  minify: { compress: false, mangle: false, codegen: { removeWhitespace: false, asciiOnly: true } },
  // The core bundle must run before any CommonJS library: see `defineMissingRequire` in src/packaging/location.ts.
  banner: ({ fileName, imports }) =>
    fileName.startsWith('bundles/') && imports.includes(`bundles/${CORE}.js`) ? `import './${CORE}.js';` : '',
  keepNames: true,
  plugins: [lazyBuiltins],
  // Each `require` is left for the application's bundler.
  polyfillRequire: false,
  minifyInternalExports: false,
});

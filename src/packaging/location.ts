// The only module that knows where Hotrail's files are. It runs from dist/packaging/ or dist/bundles/, where relative
// paths are the same, or from an application's bundle, where those files do not exist.
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath, pathToFileURL } from 'node:url';

/** esbuild leaves `import.meta` empty in CommonJS output. */
const MODULE_URL: string = import.meta.url ?? pathToFileURL(__filename).href;

export const EXTERNAL_ADVICE =
  "Install hotrail next to the bundle, and add it to the bundler's `external` setting " +
  '(esbuild: --external:hotrail; rolldown: external: /^hotrail($|\\/)/)';

/** Returns the absolute path of `path`, which is relative to dist/. Valid only if `isBundled()` is false. */
export const getDistPath = (path: string): string => fileURLToPath(new URL(`../${path}`, MODULE_URL));

let hasOwnFiles: boolean | undefined;

/** Whether a bundler has copied Hotrail into an application. */
export function isBundled(): boolean {
  hasOwnFiles ??= MODULE_URL.startsWith('file:') && existsSync(getDistPath('embedded/hotrail-licenses.txt'));
  return !hasOwnFiles;
}

/** Loads `specifier` from disk at run time. Bundlers do not follow this call. */
export const requireInstalled = <Exports>(specifier: string): Exports => createRequire(MODULE_URL)(specifier);

/**
 * In esbuild's ESM output, CommonJS libraries such as ws and ioredis can load built-in modules only through a global
 * `require`. This defines one there, unless the application has, and nowhere else.
 */
function defineMissingRequire(): void {
  try {
    require('node:os');
  } catch {
    Object.defineProperty(globalThis, 'require', {
      value: createRequire(MODULE_URL),
      configurable: true,
      writable: true,
    });
  }
}

if (typeof require === 'function' && isBundled()) defineMissingRequire();

// A bundler plugin that makes a bundle load each built-in module when it first uses it. An `import` loads the module at
// once, and also evaluates its lazy exports, such as `fs.promises`.
import type { Plugin } from 'rolldown';

const BUILTIN_IMPORT = /^import \{ (.+) \} from "(node:[\w/]+)";$/gm;
const FUNCTION_KEYS: PropertyKey[] = ['name', 'length', 'prototype'];

/** A wrapper cannot replace a class, or a function with properties such as `inspect.custom`. */
const isPlainFunction = (name: string, value: unknown): boolean =>
  typeof value === 'function' &&
  /^[a-z]/.test(name) &&
  Reflect.ownKeys(value).every((key) => FUNCTION_KEYS.includes(key));

/** Declares the binding of `specifier`, which is `name` or `name as alias`. A wrapper replaces itself when it is called. */
function declareBinding(specifier: string, moduleName: string): string {
  const [name, alias = name] = specifier.split(' as ');
  const expression = `process.getBuiltinModule("${moduleName}").${name}`;
  return isPlainFunction(name, Reflect.get(process.getBuiltinModule(moduleName) as object, name))
    ? `let ${alias} = (...args) => (${alias} = ${expression})(...args);`
    : `const ${alias} = ${expression};`;
}

export const lazyBuiltins: Plugin = {
  name: 'lazy-builtins',
  renderChunk: (code) =>
    code.replace(BUILTIN_IMPORT, (_, specifiers: string, moduleName: string) =>
      specifiers
        .split(', ')
        .map((specifier) => declareBinding(specifier, moduleName))
        .join('\n'),
    ),
};

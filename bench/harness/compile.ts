import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { stripTypeScriptTypes } from 'node:module';

const SOURCE_DIRECTORY = new URL('../', import.meta.url);
const OUTPUT_DIRECTORY = new URL('../../build/bench/', import.meta.url);

/**
 * Writes `script` and the modules that it imports to `build/bench/` as JavaScript, and returns the URL of the output.
 * Use it for a process whose start-up time, total CPU time or peak memory is measured: running TypeScript directly
 * loads Node's type stripper, whose cost would be attributed to the contender.
 */
export function compileScript(script: URL): URL {
  const output = new URL(script.href.slice(SOURCE_DIRECTORY.href.length).replace(/\.ts$/, '.js'), OUTPUT_DIRECTORY);
  const code = stripTypeScriptTypes(readFileSync(script, 'utf8')).replace(/'(\.[^']*)\.ts'/g, (_, path) => {
    compileScript(new URL(`${path}.ts`, script));
    return `'${path}.js'`;
  });
  mkdirSync(new URL('.', output), { recursive: true });
  writeFileSync(output, code);
  return output;
}

import { execFile, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import * as hotrail from 'hotrail';
import { expect, test } from 'vitest';
import { createTemporaryDirectory } from './support/directory.js';

const PAGES = ['README.md', ...readdirSync('docs').map((name) => `docs/${name}`)].filter((page) =>
  page.endsWith('.md'),
);
const readPage = (page: string) => readFileSync(page, 'utf8');
const findCodeBlocks = (language: string) =>
  PAGES.flatMap((page) =>
    Array.from(readPage(page).matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, 'gms')), ([, code], index) => ({
      page,
      index,
      code,
    })),
  );

test.each(findCodeBlocks('js'))('$page: program $index prints the output in its comments', async ({ code }) => {
  const { stdout, stderr } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', code], {
    timeout: 20_000,
  });
  const expectedLines = Array.from(code.matchAll(/console\.log\(.*; \/\/ (.*)/g), ([, text]) => text);
  expect({ printed: stdout.split('\n').slice(0, -1).sort(), stderr }).toEqual({
    printed: expectedLines.sort(),
    stderr: '',
  });
});

test('the TypeScript fragments have no type errors other than undeclared names', () => {
  const directory = createTemporaryDirectory();
  symlinkSync(resolve('node_modules/@types'), join(directory, 'types'));
  mkdirSync(join(directory, 'node_modules'));
  symlinkSync(resolve('.'), join(directory, 'node_modules/hotrail'));
  symlinkSync(resolve('node_modules/aedes'), join(directory, 'node_modules/aedes'));
  const context = `import type * as hotrail from 'hotrail';
    declare global { const router: hotrail.Router, lwes: hotrail.Lwes, createRouter: typeof hotrail.createRouter; }`;
  writeFileSync(join(directory, 'context.mts'), context);
  for (const { page, index, code } of findCodeBlocks('ts')) {
    writeFileSync(join(directory, `${basename(page)}-${index}.mts`), `${code}\nexport {};`);
  }
  const compilerOptions = {
    noEmit: true,
    module: 'nodenext',
    noImplicitAny: false,
    skipLibCheck: true,
    typeRoots: ['types'],
    types: ['node'],
  };
  writeFileSync(join(directory, 'tsconfig.json'), JSON.stringify({ compilerOptions, include: ['*.mts'] }));
  const { stdout } = spawnSync(process.execPath, [resolve('node_modules/typescript/bin/tsc')], {
    cwd: directory,
    encoding: 'utf8',
  });
  const isUndeclaredName = (line) => /Cannot find name|shorthand property/.test(line);
  expect(stdout.split('\n').some(isUndeclaredName)).toBe(true);
  expect(stdout.split('\n').filter((line) => line && !isUndeclaredName(line))).toEqual([]);
});

test('every flag of a documented command exists', async () => {
  const commands = findCodeBlocks('sh').flatMap(({ code }) =>
    Array.from(code.matchAll(/\bhotrail ((?:stream )?\w+)([^|\n]*)/g)),
  );
  for (const name of new Set(commands.map(([, name]) => name))) {
    const { stdout } = await promisify(execFile)(process.execPath, ['dist/cli/main.js', ...name.split(' '), '--help']);
    const used = commands
      .filter((command) => command[1] === name)
      .flatMap(([, , rest]) => rest.match(/ --?[a-z][\w-]*/g) ?? []);
    expect(stdout).toContain(`Usage: hotrail ${name}`);
    expect(used.filter((flag) => !stdout.includes(flag))).toEqual([]);
  }
});

test.each(PAGES)('%s has no broken link', (page) => {
  const listAnchors = (file) =>
    Array.from(readPage(file).matchAll(/^#+ (.*)/gm), ([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = Array.from(readPage(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)).filter(
    ([, path, anchor]) => {
      const file = path ? join(dirname(page), path) : page;
      return !existsSync(file) || (anchor && !listAnchors(file).includes(anchor));
    },
  );
  expect(broken.map(([link]) => link)).toEqual([]);
});

test('the API reference names every export and method', async () => {
  const router = hotrail.createRouter();
  const entries = ['client', 'gateway', 'udp', 'autorouter', 'redis', 'nats', 'testing'].map((entry) =>
    createRequire(import.meta.url)(`hotrail/${entry}`),
  );
  const names = [hotrail, hotrail.lwes, ...entries].flatMap(Object.keys);
  names.push(...Object.getOwnPropertyNames(Object.getPrototypeOf(router)).filter((name) => name !== 'constructor'));
  await router.close();
  expect(names.filter((name) => !new RegExp(`[\`.]${name}[\`(]`).test(readPage('docs/api.md')))).toEqual([]);
});

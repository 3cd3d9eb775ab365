import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterAll, expect, test } from 'vitest';
import { FilterCompiler } from '#internal/filters/compiler.js';
import { buildSimpleTable } from '#internal/filters/simple-patterns.js';
import { createBatch, createValueFilters, filterTexts, readTexts } from './support.js';

/** Its DFA must track the last 21 characters, which needs two million states. */
const OVERSIZED = '.*a.{20}';
/** Thousands of NFA states are active at every character. */
const EXPENSIVE = '.*a.{9000}';
const createRandomText = (length: number) =>
  Array.from({ length }, (_, offset) => (Math.sin(offset * offset) > 0 ? 'a' : 'b')).join('');

const compiler = new FilterCompiler();
afterAll(() => compiler.close());

test('a pattern too large for a table is matched on a thread, in order, over many batches', async () => {
  const { slow } = await compiler.compile(createValueFilters(`(?!1)${OVERSIZED}`));
  const texts = Array.from({ length: 6000 }, (_, index) => `${index}${index % 3 ? 'b' : 'a'}${'é'.repeat(20)}`);
  const expected = texts.filter((text) => text.includes('a') && !text.startsWith('1'));
  expect(readTexts(await slow.filterBatch(createBatch(texts)))).toEqual(expected);
});

test('the prefilter rejects non-matching texts before they reach the thread', async () => {
  const { tables, slow } = await compiler.compile(createValueFilters(OVERSIZED));
  const texts = ['b'.repeat(21), 'ab', `a${'b'.repeat(20)}`];
  expect(await filterTexts({ tables }, texts)).toEqual(texts.slice(1));
  expect(await filterTexts({ tables, slow }, texts)).toEqual(texts.slice(2));
});

test('a prefilter that would exceed maxTableBytes is omitted', async () => {
  const filters = [...createValueFilters('\\p{L}{1,64}'), ...createValueFilters('a.*')];
  const compiled = await compiler.compile(filters, undefined, { maxTableBytes: 2000 });
  expect(compiled.tables[0].value).toBeUndefined();
  expect(await filterTexts(compiled, ['ab', 'a1', 'bb'])).toEqual(['ab']);
});

test('tables and threaded patterns combine', async () => {
  const compiled = await compiler.compile([
    { name: `E|${OVERSIZED}`, attribute: 'v', value: 'x.*' },
    ...createValueFilters(OVERSIZED),
  ]);
  const [tail, other] = [`a${'b'.repeat(20)}`, 'b'.repeat(21)];
  expect(await filterTexts(compiled, [`x${tail}`, `y${tail}`, `x${other}`])).toEqual([`x${tail}`]);
  expect(await filterTexts(await compiler.compile([{ name: OVERSIZED, attribute: 'v', value: '.*' }]), ['a'])).toEqual(
    [],
  );
});

test('a pattern with catastrophic backtracking completes', async () => {
  const long = 'a'.repeat(60_000);
  expect(await filterTexts(await compiler.compile(createValueFilters('(a+)+b')), [long, 'aab'])).toEqual(['aab']);
});

test('an event that exceeds maxMatchMs fails its filter without blocking other filters', async () => {
  const expensive = await compiler.compile(createValueFilters(EXPENSIVE), undefined, { maxMatchMs: 1500 });
  const cheap = await compiler.compile(createValueFilters(OVERSIZED));
  const text = `a${'b'.repeat(20)}`;
  await filterTexts(cheap, [text]);

  let isSettled = false;
  const failure = expensive.slow.filterBatch(createBatch([createRandomText(65_000)])).catch((error) => error);
  failure.then(() => {
    isSettled = true;
  });
  expect(await filterTexts(await compiler.compile(createValueFilters('q+')), ['qq', 'r'])).toEqual(['qq']);
  expect(isSettled).toBe(false);
  expect(await failure).toMatchObject({ code: 'ERR_LIMIT', limit: 'maxMatchMs' });
  expect(await filterTexts(cheap, [text])).toEqual([text]);
});

test.each([
  ['maxFilters', Array(65).fill(createValueFilters('a')[0]), {}],
  ['maxPatternBytes', createValueFilters('é'.repeat(513)), {}],
  ['maxTableBytes', createValueFilters('\\p{L}+'), { maxTableBytes: 2000 }],
  // Enough patterns to exceed the limit on any machine.
  [
    'maxCompileMs',
    Array.from({ length: 64 }, (_, index) => createValueFilters(`.*b.{${30 + index}}`)[0]),
    { maxCompileMs: 1 },
  ],
])('exceeding %s is a LimitError that names it', async (limit, filters, limits) => {
  await expect(compiler.compile(filters, undefined, limits)).rejects.toMatchObject({ code: 'ERR_LIMIT', limit });
});

test('a filter with a missing field is an ArgumentError that names the field', async () => {
  await expect(compiler.compile([{ name: 'E', value: 'a' }])).rejects.toMatchObject({
    code: 'ERR_ARGUMENT',
    message: expect.stringContaining('filters[0].attribute'),
  });
});

test('aborting and closing reject pending compilations', async () => {
  const ownCompiler = new FilterCompiler();
  const controller = new AbortController();
  const aborted = ownCompiler.compile(createValueFilters(OVERSIZED), controller.signal);
  const reason = new Error('aborted');
  controller.abort(reason);
  await expect(aborted).rejects.toBe(reason);

  const closed = ownCompiler.compile(createValueFilters(OVERSIZED)).catch((error) => error);
  await ownCompiler.close();
  expect(await closed).toMatchObject({ code: 'ERR_CLOSED' });
});

test('an idle compiler lets the process exit', async () => {
  const program = `
    import { FilterCompiler } from '#internal/filters/compiler.js';
    const { tables } = await new FilterCompiler().compile([{ name: '(?u)a+', attribute: 'v', value: 'b+' }]);
    console.log(tables.length);`;
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', program], {
    timeout: 9000,
  });
  expect(stdout).toBe('1\n');
});

test('ordinary patterns compile without a thread or refa', async () => {
  const patterns = ['https://(www|cdn)\\.example\\.com/.*', '(?i).*(bot|spider).*', '(?!test).*', '^\\d{1,3}[^é]$'];
  const program = `
    import { createRequire } from 'node:module';
    import { FilterCompiler } from '#internal/filters/compiler.js';
    const filters = process.argv.slice(1).map((value) => ({ name: '.*', attribute: 'v', value }));
    const { tables } = await new FilterCompiler().compile(filters);
    const modules = Object.keys(createRequire(process.cwd() + '/').cache);
    console.log(tables.length, modules.filter((path) => /node_modules.(refa|piscina)/.test(path)));`;
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', program, ...patterns]);
  expect(stdout).toBe('4 []\n');
});

test.each([OVERSIZED, '(.?){200}', '((a{9}){9}){9}', '\\p{L}', '(?iu)é', '(?i\\Q\\Eu)é', 'a\\b', 'a$\\n', 'a(?=b).'])(
  '%s is not compiled on the event loop',
  (pattern) => expect(buildSimpleTable(pattern)).toBeUndefined(),
);

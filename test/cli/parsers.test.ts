import { Command, InvalidArgumentError } from 'commander';
import * as fc from 'fast-check';
import JSON5 from 'json5';
import { expect, test } from 'vitest';
import { parseByteSize, parseRemoteAddress, parseSeconds, RepeatableOption } from '#internal/cli/arguments.js';
import { parseValue } from '#internal/cli/messaging/input.js';
import { mergeConfigFile } from '#internal/cli/serve/config-file.js';
import { findDuplicateKey } from '#internal/cli/serve/duplicate-key.js';
import { defineServe } from '#internal/cli/serve/flags.js';
import { getDeclaredTopics } from '#internal/cli/serve/topics.js';
import { HotrailError } from '#internal/common/errors.js';
import { assertReturnsOrThrowsOwnError, JSON5_FRAGMENTS, mutateText } from '../support/mutated.js';
import { writeTemporaryFile } from './traffic.js';

test('a mutated config file is parsed or rejected', async () => {
  const sample = `{ port: 1, /* a: { */ expose: ['a.*', "b"], emit: true, listen: ['127.0.0.1:1', { port: 2 }], // port:
    persist: 'c.*', topics: { 'd.*': { retain: 2, meta: {} } }, peer: ['a=b:1'], auth: false, router: {} }`;
  const serve = defineServe(new Command());
  const parseTopics = (text) =>
    getDeclaredTopics(mergeConfigFile(serve.setOptionValue('config', writeTemporaryFile('c.json5', text))));
  expect(parseTopics(sample)).toEqual({ 'c.*': { persistent: true }, 'd.*': { retain: 2 } });
  await assertReturnsOrThrowsOwnError(mutateText([sample], JSON5_FRAGMENTS), parseTopics, HotrailError);
});

test('a config key takes a list if its flag is declared repeatable, whatever its help text', () => {
  const command = new Command()
    .option('--config <file>')
    .option('--single <text>', 'one value (repeatable)')
    .addOption(Object.assign(new RepeatableOption('--multiple <text>', ''), { description: 'values' }));
  const parseConfig = (text) => mergeConfigFile(command.setOptionValue('config', writeTemporaryFile('c.json5', text)));
  expect(parseConfig('{ multiple: ["a", "b"] }')).toEqual({ multiple: ['a', 'b'] });
  expect(() => parseConfig('{ single: ["a", "b"] }')).toThrow(expect.objectContaining({ code: 'ERR_ARGUMENT' }));
});

test('a duplicate key is detected in any quoting style, and only within one object', async () => {
  const key = fc.string({ unit: fc.constantFrom(...'ab:{}/*"\'\\ \n'), maxLength: 2 });
  const entries = fc.array(fc.tuple(key, fc.boolean(), fc.jsonValue({ maxDepth: 2 })), { maxLength: 6 });
  const formatEntry = ([name, isQuoted, value]) =>
    `${isQuoted ? JSON.stringify(name) : JSON5.stringify({ [name]: 0 }).slice(1, -3)}/* ": */: ${JSON5.stringify({ [name]: value })} // '}:\n`;
  await fc.assert(
    fc.property(entries, (members) => {
      const names = members.map(([name]) => name);
      expect(findDuplicateKey(`{${members.map(formatEntry).join()}}`)?.key).toBe(
        names.find((name, index) => names.indexOf(name) < index),
      );
    }),
    { numRuns: 500 },
  );
});

test.each([0, 1, 31, 32, 40])('an integer beyond 2^53 keeps its digits at nesting depth %i', (depth) => {
  const nestValue = (value, wrap) => Array.from({ length: depth }).reduce(wrap, value);
  for (const value of [9007199254740991, 9007199254740992n, -9007199254740993n, 1e300]) {
    const text = nestValue(String(value), (inner, _, level) => (level % 2 ? `[0,${inner}]` : `{"a":"","b":${inner}}`));
    expect(parseValue(text)).toEqual(
      nestValue(value, (inner, _, level) => (level % 2 ? [0, inner] : { a: '', b: inner })),
    );
  }
});

test('a mutated value is parsed or rejected', async () => {
  await assertReturnsOrThrowsOwnError(
    mutateText(['{"n":[12345678901234567890,"a\\""]}', '-1.5'], JSON5_FRAGMENTS),
    parseValue,
    HotrailError,
  );
});

test.each([
  ['127.0.0.1:9191', parseRemoteAddress],
  ['[::1]:9191', parseRemoteAddress],
  ['1.5m', parseSeconds],
  ['64MiB', parseByteSize],
])('a mutation of the argument %s is parsed or rejected', async (sample, parse) => {
  await assertReturnsOrThrowsOwnError(mutateText([sample], [...'[]:.-09es']), parse, InvalidArgumentError);
});

import { gzipSync, zstdCompressSync } from 'node:zlib';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { JsonFieldReader } from '#internal/codec/json-fields.js';
import { JsonInputParser } from '#internal/codec/json-input.js';
import { defaultEngine } from '#internal/engine/load.js';
import { JSON5_FRAGMENTS, mutateText } from '../support/mutated.js';
import { getValues } from '../support/router.js';
import { startSource } from './harness.js';

const VALUE = { kind: 'a.b', text: 'é"}\\', list: [1.5, { a: null }] };
const SAMPLES = [
  JSON.stringify([VALUE, VALUE], null, 1),
  JSON.stringify(VALUE),
  `${JSON.stringify(VALUE)}\r\n`.repeat(3),
];
const TEXTS = mutateText(SAMPLES, [...JSON5_FRAGMENTS, '\r', ' ']).map((text) => text.toWellFormed());
const LIMITS = { maxLineBytes: 10_000, maxDepth: 64, maxValues: 100 };

function parseSources(text: string, names: string[] | undefined) {
  const sources: any[] = [];
  const parser = new JsonInputParser(
    Buffer.from(text),
    new JsonFieldReader(defaultEngine.json, names),
    LIMITS,
    true,
    (source) => sources.push(source),
  );
  for (let isDone = false; !isDone;) isDone = parser.parseSlice(10);
  return sources;
}

function tryParse(parse: () => any) {
  try {
    return { result: parse() };
  } catch (error: any) {
    return { error };
  }
}

test('mutated text agrees with JSON.parse, or is rejected with one of its lines', async () => {
  const check = (text: string, names: string[] | undefined) => {
    const { result: sources, error } = tryParse(() => parseSources(text, names));
    const reference = tryParse(() => JSON.parse(text));
    if (error) {
      expect(error.code).toBe('ERR_JSON');
      expect(error.line).toBeLessThanOrEqual(text.split(/\r\n?|\n/).length);
      if (!/\de\d{3}/i.test(text)) expect(reference.error).toBeDefined();
      return;
    }
    if (!reference.error) expect(getValues(sources)).toEqual([reference.result].flat());
    for (const source of sources.filter((source) => source.text !== undefined)) {
      expect(source.text).not.toMatch(/[\r\n]/);
      expect(JSON.parse(source.text)).toEqual(source.value);
      expect(source.fields?.kind).toEqual(source.value?.kind);
    }
  };
  await fc.assert(fc.property(TEXTS, fc.constantFrom(undefined, ['kind']), check), { numRuns: 2000 });
});

test('a mutated request is published whole or not at all', async () => {
  const { send, messages } = await startSource({ topicField: 'kind' });
  const corruptBytes = fc
    .tuple(fc.constantFrom(gzipSync(SAMPLES[2]), zstdCompressSync(SAMPLES[2])), fc.nat(), fc.nat(255))
    .map(([bytes, offset, byte]) => bytes.with(offset % bytes.length, byte));
  const check = async (body) => {
    const { status, accepted } = await send(body);
    expect([202, 400, 413]).toContain(status);
    expect(messages.splice(0).filter(({ topic }) => topic.startsWith('http.a.'))).toHaveLength(accepted);
    expect(accepted > 0).toBe(status === 202);
  };
  await fc.assert(fc.asyncProperty(fc.oneof(TEXTS, corruptBytes), check), { numRuns: 200 });
});

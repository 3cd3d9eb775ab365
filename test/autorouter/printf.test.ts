import { readFileSync } from 'node:fs';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { unescapeBytes } from '#internal/adapters/autorouter/protocol/escapes.js';
import { getTokens } from '#internal/adapters/autorouter/protocol/message.js';
import { Parser } from '#internal/adapters/autorouter/protocol/parser.js';
import { range } from '../support/range.js';
import { runShell, startHarness } from './support.js';

const ALL_BYTES = range(256).map((code) => String.fromCharCode(code));

const sampleStrings = (parts: string[]) =>
  fc.sample(
    fc.array(fc.constantFrom(...parts), { minLength: 1, maxLength: 8 }).map((items) => items.join('')),
    { numRuns: 300, seed: 1 },
  );

describe.each(['dash', 'bash'])('printf in %s', (shell) => {
  /** Reads `count` messages, and returns the decoded field that follows `skipCount` others in each. */
  async function decodeFields(dir: string, count: number, skipCount: number) {
    await runShell(
      dir,
      `for index in $(seq ${count}); do
         IFS='|' read -r ${'_ '.repeat(skipCount)} value _
         printf '%b<end>' "$value"
       done < "$AUTOFIFO/logger" > "$AUTOFIFO/decoded"`,
      shell,
    );
    return readFileSync(`${dir}/decoded`, 'latin1').split('<end>').slice(0, -1);
  }

  test('decodes every published value', async () => {
    const { router, dir, write } = await startHarness();
    await write('|router|event|SUBSCRIBE|logger||TOPIC|t|\n');
    const values = [
      ...ALL_BYTES.flatMap((byte) => [byte, `${byte}017`, `${byte}8`]),
      ...(await sampleStrings([...'\0\x01\x1f\x7f|\\\n0178cx% \x81\xc3\xf0'])),
    ];
    for (const value of values) router.publish('t', Buffer.from(value, 'latin1'));
    expect(await decodeFields(dir, values.length, 10)).toEqual(values);
  });

  test('decodes every escape that another client can send', async () => {
    const { dir, write } = await startHarness();
    await write('|router|event|CONNECT|logger|\n');
    const rawBytes = ALL_BYTES.filter((byte) => !'\0|'.includes(byte));
    const escapes = String.raw`\" \' \x41 \x00 \u00e9 \001 \174 \777 \400 \\ \c \e \0 \12 \n`.split(' ');
    const fields = [
      ...rawBytes.flatMap((byte) => [`${byte}1`, `\\${byte}1`]),
      ...(await sampleStrings([...escapes, ...'\\\n017x\x01\x7f\xc3'])),
    ];
    for (const field of fields) await write(`|logger|event|SET|host||K|.${field}.|||`);
    expect(await decodeFields(dir, fields.length, 7)).toEqual(fields.map((field) => `.${unescapeBytes(field)}.`));
  });
});

test('a value with many escaped digits is split into values that the parser accepts', async () => {
  const { router, write, connect } = await startHarness();
  const logger = await connect('logger');
  await write('|router|event|SUBSCRIBE|logger||TOPIC|t|\n');
  const value = `\x01${'7'.repeat(500)}`;
  router.publish('t', Buffer.from(value));
  await write('');
  const message: any = new Parser('router', 5120).parse(logger.take().trimEnd());
  expect(getTokens(message)[1].values.join('')).toBe(value);
});

test('a backslash in the header is not an escape', async () => {
  const { write, connect } = await startHarness();
  const logger = await connect('logger');
  await write('|logger|query|A\\x41|host|\\c||K|\\x41|||');
  await logger.expect('|logger|query|A\\x41|host|\\c||K|\\101|||\n');
});

// npm run fuzz -- [--seconds N | --runs N] [KERNEL]...   Needs clang with libFuzzer.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { FrameWriter } from '#internal/codec/frame-writer.js';
import { buildWithSanitizers, FUZZ_DIRECTORY } from './clang.ts';
import { runCommand } from './run.ts';

/** Returns the bytes of every `hex` field in a test vector file. */
const readHexVectors = (vectors: string): Buffer[] =>
  Array.from(readFileSync(`test/vectors/${vectors}.json`, 'utf8').matchAll(/"hex": ?"([\da-f]*)"/g), ([, hex]) =>
    Buffer.from(hex, 'hex'),
  );

/** A backslash followed by another character terminates a string. The last bytes select the options and operations. */
const createTrieSeed = (texts: string) => Buffer.from(`${texts.replaceAll(' ', '\\ ')}\\ \x04\x04\0\0\0\0\0\x01`);

function createFrameSeed(envelopes: number): Buffer {
  const writer = new FrameWriter({ source: 'node', origin: 7 }, 1);
  for (let id = 0; id <= envelopes; id++) writer.add(1, 'a.b'.repeat(id * 2), 0, id, { id }, undefined);
  return Buffer.from(writer.take());
}

const SEEDS: Record<string, () => Buffer[]> = {
  trie: () =>
    ['a.?.c *.*.c [A>>c> a.b.c [a>>c]', 'long-segment-name.* a.b [a> long-segment-name.x a.b'].map(createTrieSeed),
  lwes: () => readHexVectors('lwes'),
  frames: () => [0, 1, 40].map(createFrameSeed),
  json: () =>
    JSON.parse(readFileSync('test/vectors/json.json', 'utf8')).cases.map(({ text }: { text: string }) =>
      Buffer.from(text),
    ),
  udp: () => [Buffer.alloc(200), Buffer.alloc(65_507, 15), Buffer.alloc(40_000, 31)],
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { seconds: { type: 'string', default: '600' }, runs: { type: 'string' } },
});

async function fuzz(kernel: string): Promise<void> {
  if (!Object.hasOwn(SEEDS, kernel))
    throw new Error(`Unknown kernel ${kernel}; expected one of ${Object.keys(SEEDS).join(', ')}`);
  const program = await buildWithSanitizers(kernel, kernel, 'fuzzer,address,undefined');
  const corpus = join(FUZZ_DIRECTORY, `${kernel}-corpus`);
  mkdirSync(corpus, { recursive: true });
  for (const [index, seed] of SEEDS[kernel]().entries()) writeFileSync(join(corpus, `seed-${index}`), seed);
  const length = values.runs ? [`-runs=${values.runs}`, '-seed=9191'] : [`-max_total_time=${values.seconds}`];
  const limits = [
    `-max_len=${kernel === 'trie' ? 4096 : 65_535}`,
    '-timeout=10',
    `-artifact_prefix=${FUZZ_DIRECTORY}/`,
  ];
  console.log(`Fuzzing ${kernel}`);
  await runCommand(program, [...length, ...limits, '-verbosity=0', '-print_funcs=0', '-print_final_stats=1', corpus]);
}

for (const kernel of positionals.length > 0 ? positionals : Object.keys(SEEDS)) await fuzz(kernel);

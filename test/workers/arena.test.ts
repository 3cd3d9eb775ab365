import { expect, test } from 'vitest';
import { SharedArena } from '#internal/workers/pool/shared-arena.js';

test('a closed arena copies a frame to unshared memory', () => {
  const arena = new SharedArena();
  arena.close();
  const late = arena.copyFrame(Buffer.from('late'));
  expect([String(late), arena.contains(late)]).toEqual(['late', false]);
});

test('an arena reuses the lowest free blocks, and copies a frame that does not fit to unshared memory', () => {
  const arena = new SharedArena();
  const keep = (mebibytes, fill) => arena.copyFrame(Buffer.alloc(mebibytes << 20, fill));
  const [first, second] = [keep(10, 1), keep(20, 2)];
  arena.release(first);
  const [large, small] = [keep(11, 3), keep(1, 4)];
  expect([large.buffer === arena.memory, small.buffer === arena.memory, small.byteOffset]).toEqual([false, true, 0]);
  arena.release(large);
  expect(keep(1, 5).byteOffset).toBe(1 << 20);
  expect([second, large, small].map((frame) => [frame[0], frame.at(-1)].join())).toEqual(['2,2', '3,3', '4,4']);
});

test('close makes the used shared memory visible to the garbage collector', () => {
  const arena = new SharedArena();
  const { memory } = arena;
  arena.release(arena.copyFrame(Buffer.alloc(3 << 20)));
  arena.release(arena.copyFrame(Buffer.alloc(10)));
  arena.close();
  expect(memory.ballast.byteLength).toBe(3 << 20);
});

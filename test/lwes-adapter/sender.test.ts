import { test } from 'vitest';
import { expectSizesToArrive } from './support.js';

test.each([
  ['equal', Array(150).fill(40)],
  ['decreasing', [9, 8, 7, 6, 5, 4, 3, 2, 1]],
  ['increasing', [1, 2, 3, 4, 5]],
  ['equal, then shorter, then equal again', [50, 50, 50, 20, 50, 50, 51, 20, 20]],
  ['empty among others', [0, 0, 5, 0, 5, 5, 0, 1, 0]],
  ['too large for one segmented send', [30_000, 30_000, 30_000, 5507, 65_507, 1]],
])('datagrams arrive as they were sent: %s', (_, sizes) => expectSizesToArrive(sizes));

import type { Dfa } from '../engine/kernels/dfa.js';

export const getTableSize = (table?: Dfa): number =>
  table ? table.classes.length + table.next.byteLength + table.accepting.length : 0;

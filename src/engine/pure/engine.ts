import type { Engine } from '../engine.js';
import { frameKernel } from './frames/kernel.js';
import { jsonKernel } from './json/kernel.js';
import { lwesKernel } from './lwes/kernel.js';
import { hashText } from './trie/text-hash.js';
import { PureTrie } from './trie/trie.js';
import { udpKernel } from './udp/kernel.js';

/** The TypeScript implementation of every kernel. It needs no addon. */
export const pureEngine: Engine = {
  name: 'pure',
  trie: { create: (options) => new PureTrie(options), hash: hashText },
  lwes: lwesKernel,
  udp: udpKernel,
  frames: frameKernel,
  json: jsonKernel,
};

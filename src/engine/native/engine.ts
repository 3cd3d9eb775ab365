import type { Engine } from '../engine.js';
import type { FrameKernel } from '../kernels/frames.js';
import type { JsonKernel } from '../kernels/json.js';
import { createLwesKernel, type LwesAddon } from './lwes.js';
import { createTrieKernel, type TrieAddon } from './trie.js';
import { createUdpKernel, type UdpAddon } from './udp.js';

/** The exports of `native/binding/addon.cc`. */
export interface Addon {
  trie: TrieAddon;
  lwes: LwesAddon;
  udp: UdpAddon;
  /** These two are stateless, so they need no wrapper. */
  frames: FrameKernel;
  json: JsonKernel;
}

export function createNativeEngine(addon: Addon): Engine {
  return {
    name: 'native',
    trie: createTrieKernel(addon.trie),
    lwes: createLwesKernel(addon.lwes),
    udp: createUdpKernel(addon.udp),
    frames: addon.frames,
    json: addon.json,
  };
}

import type { FrameKernel } from './kernels/frames.js';
import type { JsonKernel } from './kernels/json.js';
import type { LwesKernel } from './kernels/lwes.js';
import type { TrieKernel } from './kernels/trie.js';
import type { UdpKernel } from './kernels/udp.js';

export type EngineName = 'native' | 'pure';

/**
 * The kernels of the hot paths, each implemented in C++ (`native/`) and in TypeScript (`pure/`). `kernels/` defines
 * their contracts, and all other code is shared by both engines.
 */
export interface Engine {
  readonly name: EngineName;
  readonly trie: TrieKernel;
  readonly lwes: LwesKernel;
  readonly udp: UdpKernel;
  readonly frames: FrameKernel;
  readonly json: JsonKernel;
}

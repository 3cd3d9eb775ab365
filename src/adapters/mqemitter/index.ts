// A replacement for the mqemitter package, built on the pattern trie. It is independent of any router.

import { MQEmitter } from './emitter.js';
import type { MQEmitterOptions } from './options.js';

export type { EmitCallback, Listener, Message, MQEmitter } from './emitter.js';
export type { MQEmitterOptions } from './options.js';

export interface MQEmitterFactory {
  (options?: MQEmitterOptions): MQEmitter;
  new (options?: MQEmitterOptions): MQEmitter;
}

/** Creates an emitter, with or without `new`. */
const mqemitter = new Proxy(MQEmitter, {
  apply: (_class, _self, [options]) => new MQEmitter(options),
}) as MQEmitterFactory;

// The second export makes `require` return the function itself, as it does for mqemitter.
export { mqemitter as default, mqemitter as 'module.exports' };

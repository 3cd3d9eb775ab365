import { createRequire } from 'node:module';
import type { EventEmitter2 } from 'eventemitter2';
import { createRouter, type RouterOptions } from 'hotrail';
import type { Segments } from '../workloads/patterns.ts';

const require = createRequire(import.meta.url);

/** The contenders' common interface. Each calls `onValue` from a listener with its own native signature. */
export interface Emitter {
  formatPattern(pattern: Segments): string;
  /** Returns a function that unsubscribes. */
  subscribe(pattern: string, onValue: (value: number) => void): () => void;
  publish(topic: string, value: number): void;
}

const createPatternFormatter = (one: string, many: string) => (pattern: Segments) =>
  pattern.map((segment) => ({ '?': one, '*': many })[segment] ?? segment).join('.');

function createHotrailAdapter(options: RouterOptions): Emitter {
  const router = createRouter(options);
  return {
    formatPattern: createPatternFormatter('?', '*'),
    subscribe(pattern, onValue) {
      const subscription = router.subscribe(pattern, (message) => onValue(message.value));
      return () => subscription.unsubscribe();
    },
    publish: (topic, value) => router.publish(topic, value),
  };
}

function createEventEmitter2(): EventEmitter2 {
  return new (require('eventemitter2'))({ wildcard: true, maxListeners: 0 });
}

function createEventEmitter2Adapter(): Emitter {
  const emitter = createEventEmitter2();
  return {
    formatPattern: createPatternFormatter('*', '**'),
    subscribe(pattern, onValue) {
      const listener = (value: number) => onValue(value);
      emitter.on(pattern, listener);
      return () => emitter.off(pattern, listener);
    },
    publish: (topic, value) => emitter.emit(topic, value),
  };
}

export const createMqemitter = (options = {}) => require('mqemitter')({ separator: '.', ...options });

function createMqemitterAdapter(): Emitter {
  const emitter = createMqemitter();
  return {
    formatPattern: createPatternFormatter('+', '#'),
    subscribe(pattern, onValue) {
      const listener = (message: { value: number }, done: () => void) => {
        onValue(message.value);
        done();
      };
      emitter.on(pattern, listener);
      return () => emitter.removeListener(pattern, listener);
    },
    publish: (topic, value) => emitter.emit({ topic, value }),
  };
}

export const EMITTER_PEERS = ['EventEmitter2', 'mqemitter'];

export function createEmitter(contender: string, options: RouterOptions = {}): Emitter {
  if (contender === 'hotrail') return createHotrailAdapter(options);
  return contender === 'mqemitter' ? createMqemitterAdapter() : createEventEmitter2Adapter();
}

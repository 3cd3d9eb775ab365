import type { RecordDecoder, StreamMessage } from '../record-decoder.js';
import { TIME_SLICE_MS } from '../timing.js';
import type { Executor } from './executor.js';

/** Calls `handler` with one message at a time. */
export function createMessageExecutor(decoder: RecordDecoder, handler: (message: StreamMessage) => unknown): Executor {
  return {
    hasCapacity: true,
    async run(delivery) {
      const { entries, attempt, isCancelled } = delivery;
      const deadline = performance.now() + TIME_SLICE_MS;
      try {
        do {
          const result = handler(decoder.decodeMessage(entries[delivery.completedCount], attempt));
          if (result !== undefined) await result;
        } while (++delivery.completedCount < entries.length && !isCancelled() && performance.now() < deadline);
        return undefined;
      } catch (error) {
        return { failedCount: 1, error };
      }
    },
  };
}

/** Calls `handler` with each delivery as one array. */
export function createBatchExecutor(decoder: RecordDecoder, handler: (messages: StreamMessage[]) => unknown): Executor {
  return {
    hasCapacity: true,
    async run(delivery) {
      const { entries, attempt } = delivery;
      try {
        await handler(entries.map((entry) => decoder.decodeMessage(entry, attempt)));
        delivery.completedCount = entries.length;
        return undefined;
      } catch (error) {
        return { failedCount: entries.length, error };
      }
    },
  };
}

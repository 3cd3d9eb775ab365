import { checkInteger, checkKeys, MAX_TIMER_MS } from '../../common/validation.js';

export interface BatchOptions {
  /** The maximum number of messages in one batch. */
  size: number;
  /** Milliseconds for which a partial batch waits to fill. Default 100. */
  maxWait?: number;
}

/** Selects the overloads that deliver arrays of messages. */
export type WithBatch<Options> = Options & { batch: BatchOptions };

export type BatchSettings = Readonly<Required<BatchOptions>>;

const MAX_BATCH_SIZE = 1 << 20;
const DEFAULT_MAX_WAIT_MS = 100;

export function parseBatchOptions(batch: BatchOptions | undefined): BatchSettings | undefined {
  if (batch === undefined) return undefined;
  checkKeys('batch', batch, ['size', 'maxWait']);
  const { size, maxWait = DEFAULT_MAX_WAIT_MS } = batch;
  return {
    size: checkInteger('batch.size', size, 1, MAX_BATCH_SIZE),
    maxWait: checkInteger('batch.maxWait', maxWait, 0, MAX_TIMER_MS),
  };
}

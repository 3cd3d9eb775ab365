import { FORMATS, type LwesKernel, type Selector, type TableFilter } from '../kernels/lwes.js';

interface AddonSelector extends Omit<Selector, 'add'> {
  add(id: number, requests: [string, readonly string[]][], filters: readonly TableFilter[], format: number): void;
}

/** Reads all of `bytes` if `start` and `end` are omitted. */
type AddonRead = (bytes: Uint8Array, start?: number, end?: number) => number;

export interface LwesAddon {
  table: ArrayBuffer;
  validate: AddonRead;
  index: AddonRead;
  writeJson: LwesKernel['writeJson'];
  Selector: new () => AddonSelector;
}

export function createLwesKernel({ table, validate, index, writeJson, Selector }: LwesAddon): LwesKernel {
  return {
    table: new Int32Array(table),
    // Passing one argument to C++ costs as much as indexing a few attributes, so a full range is omitted.
    validate: (bytes, start, end) => (end - start === bytes.length ? validate(bytes) : validate(bytes, start, end)),
    index: (bytes, start, end) => (end - start === bytes.length ? index(bytes) : index(bytes, start, end)),
    writeJson,
    createSelector() {
      const selector = new Selector();
      return {
        add: (id, spec) => selector.add(id, [...spec.requests], spec.filters, FORMATS.indexOf(spec.format)),
        remove: (id) => selector.remove(id),
        run: (batch, length, report, updates) => selector.run(batch, length, report, updates),
        measureEvents: (id, count) => selector.measureEvents(id, count),
        takeEvents: (id, count, target, offset) => selector.takeEvents(id, count, target, offset),
      };
    },
  };
}

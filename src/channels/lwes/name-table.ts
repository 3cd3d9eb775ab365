import { ReportField } from '../../engine/kernels/lwes.js';
import { HEADER_BYTES } from '../../engine/kernels/record.js';
import { readShortString } from '../../engine/pure/lwes/text.js';

/** Caches one value per event name, indexed by the name's symbol, so that no string is decoded per event. */
export class NameTable<T> {
  private values: (T | undefined)[] = [];
  private epoch = 0;

  constructor(private readonly create: (name: string) => T) {}

  /** Call before reading `report`. Returns the index after its last event. */
  beginReport(report: Int32Array): number {
    if (report[ReportField.EPOCH] !== this.epoch) {
      this.epoch = report[ReportField.EPOCH];
      this.values = [];
    }
    return ReportField.EVENTS + 2 * report[ReportField.VALID];
  }

  /** Returns the value for the event at `index` in `report`. */
  getValue(batch: Buffer, report: Int32Array, index: number): T {
    const { values } = this;
    const symbol = report[index + 1];
    while (values.length <= symbol) values.push(undefined);
    values[symbol] ??= this.create(readShortString(batch, report[index] + HEADER_BYTES));
    return values[symbol];
  }
}

import { asDataView } from '../../../common/bytes.js';
import { DecodeFailure } from '../../kernels/lwes.js';
import { getRecordLength, HEADER_BYTES } from '../../kernels/record.js';
import { EventIndex } from './event-index.js';
import { JsonWriter } from './json.js';

const index = new EventIndex();
const plainWriter = new JsonWriter('plain', true);
const bigintWriter = new JsonWriter('bigint', true);
let targetView = asDataView(new Uint8Array(0));
let lastTarget: Buffer | undefined;

/** Implements `LwesKernel.writeJson`. */
export function writeRecordJson(record: Uint8Array, target: Buffer, offset: number, marksBigints: boolean): number {
  const end = getRecordLength(record, 0);
  if (end > record.length) return DecodeFailure.TRUNCATED;
  if (index.symbols.isFull) index.symbols.clear();
  const result = index.read(record, HEADER_BYTES, end);
  if (result < 0) return result;
  index.addReceipt(record, 0);
  if (target !== lastTarget) targetView = asDataView(target);
  lastTarget = target;
  return (marksBigints ? bigintWriter : plainWriter).writeEvent(targetView, offset, record, index, undefined);
}

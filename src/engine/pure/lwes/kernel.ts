import { type LwesKernel, ONE_BYTE_TEXT, TABLE_LENGTH, TableField } from '../../kernels/lwes.js';
import { Type } from '../../kernels/lwes-types.js';
import { EventIndex } from './event-index.js';
import { writeRecordJson } from './record-json.js';
import { PureSelector } from './selector.js';
import { isAscii, readUint16 } from './values.js';

const eventIndex = new EventIndex();
const table = new Int32Array(TABLE_LENGTH);

function indexEvent(bytes: Uint8Array, start: number, end: number, flagsOneByteText: boolean): number {
  if (eventIndex.symbols.isFull) eventIndex.symbols.clear();
  const count = eventIndex.read(bytes, start, end);
  if (count < 0) table[TableField.ERROR_OFFSET] = eventIndex.errorOffset;
  const { symbols, name, keys, types, valueOffsets, isLatin1 } = eventIndex;
  table[TableField.EPOCH] = symbols.epoch;
  table[TableField.NAME] = name.id;
  let differences = 0;
  for (let position = 0, field = TableField.ATTRIBUTES; position < count; position++) {
    const offset = valueOffsets[position];
    const isOneByte =
      flagsOneByteText &&
      types[position] === Type.STRING &&
      (isLatin1 || isAscii(bytes, offset + 2, offset + 2 + readUint16(bytes, offset)));
    differences |= table[field] ^ keys[position].id;
    table[field++] = keys[position].id;
    table[field++] = (offset - 1 - start) | (isOneByte ? ONE_BYTE_TEXT : 0);
  }
  if (differences !== 0) table[TableField.KEY_CHANGES]++;
  return count;
}

export const lwesKernel: LwesKernel = {
  table,
  validate: (bytes, start, end) => indexEvent(bytes, start, end, false),
  index: (bytes, start, end) => indexEvent(bytes, start, end, true),
  writeJson: writeRecordJson,
  createSelector: () => new PureSelector(),
};

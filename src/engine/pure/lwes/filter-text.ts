import { ARRAY, getElementType } from '../../kernels/lwes-types.js';
import { getRecordLength, HEADER_BYTES } from '../../kernels/record.js';
import { EventIndex } from './event-index.js';
import { formatScalar } from './numbers.js';
import { getElementOffsets, NULL_ELEMENT } from './values.js';

const eventIndex = new EventIndex();

/**
 * Returns the event name and the texts of `attribute`, for patterns that are too large for a DFA. Returns `undefined`
 * if the event is malformed or lacks the attribute.
 */
export function readFilterTexts(
  batch: Uint8Array,
  recordOffset: number,
  attribute: string,
): { name: string; values: string[] } | undefined {
  if (eventIndex.symbols.isFull) eventIndex.symbols.clear();
  if (eventIndex.read(batch, recordOffset + HEADER_BYTES, recordOffset + getRecordLength(batch, recordOffset)) < 0)
    return undefined;
  eventIndex.addReceipt(batch, recordOffset);
  const position = eventIndex.findAttribute(eventIndex.symbols.internText(attribute));
  if (position < 0) return undefined;
  const type = eventIndex.types[position];
  const offset = eventIndex.valueOffsets[position];
  const values =
    type < ARRAY
      ? [formatScalar(batch, offset, type, eventIndex.isLatin1)]
      : getElementOffsets(batch, offset, type)
          .filter((element) => element !== NULL_ELEMENT)
          .map((element) => formatScalar(batch, element, getElementType(type), eventIndex.isLatin1));
  return { name: eventIndex.name.text, values };
}

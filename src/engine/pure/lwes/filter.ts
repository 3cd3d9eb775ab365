import { DEAD, type Dfa, START } from '../../kernels/dfa.js';
import { ARRAY, getElementType, Type } from '../../kernels/lwes-types.js';
import { formatScalar } from './numbers.js';
import { getElementOffsets, NULL_ELEMENT, readUint16 } from './values.js';

function matchesBytes({ classes, classCount, next, accepting }: Dfa, bytes: Uint8Array): boolean {
  let state = START;
  for (let offset = 0; offset < bytes.length && state !== DEAD; offset++)
    state = next[state * classCount + classes[bytes[offset]]];
  return accepting[state] === 1;
}

export function matchesText(dfa: Dfa, text: string): boolean {
  const { classes, classCount, next, accepting } = dfa;
  let state = START;
  for (let offset = 0; offset < text.length && state !== DEAD; offset++) {
    const code = text.charCodeAt(offset);
    if (code >= 0x80) return matchesBytes(dfa, Buffer.from(text));
    state = next[state * classCount + classes[code]];
  }
  return accepting[state] === 1;
}

function matchesScalar(dfa: Dfa, bytes: Uint8Array, offset: number, type: number, isLatin1: boolean): boolean {
  if (type === Type.STRING) {
    // Fast path: most values are ASCII, which needs no decoding.
    const { classes, classCount, next, accepting } = dfa;
    const end = offset + 2 + readUint16(bytes, offset);
    let state = START;
    let i = offset + 2;
    for (; i < end && state !== DEAD && bytes[i] < 0x80; i++) state = next[state * classCount + classes[bytes[i]]];
    if (i === end || state === DEAD) return accepting[state] === 1;
  }
  return matchesText(dfa, formatScalar(bytes, offset, type, isLatin1));
}

/** An array matches when any element does. */
export function matchesValue(dfa: Dfa, bytes: Uint8Array, offset: number, type: number, isLatin1: boolean): boolean {
  if (type < ARRAY) return matchesScalar(dfa, bytes, offset, type, isLatin1);
  return getElementOffsets(bytes, offset, type).some(
    (element) => element !== NULL_ELEMENT && matchesScalar(dfa, bytes, element, getElementType(type), isLatin1),
  );
}

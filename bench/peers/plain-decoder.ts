// A baseline LWES decoder built on Buffer's read methods, which throw on a truncated datagram.
export interface PlainEvent {
  name: string;
  attrs: Record<string, unknown>;
}

const FIRST_ARRAY = 129;
const FIRST_NULLABLE = 141;
const LAST_NULLABLE = 152;

let bytes: Buffer;
let offset = 0;
let encoding: 'utf8' | 'latin1' = 'utf8';

/** Skips `size` bytes, and returns their start offset. */
function advance(size: number): number {
  offset += size;
  return offset - size;
}

function readText(length: number, as: BufferEncoding): string {
  return bytes.toString(as, advance(length), offset);
}

function readScalar(type: number): unknown {
  switch (type) {
    case 1:
      return bytes.readUInt16BE(advance(2));
    case 2:
      return bytes.readInt16BE(advance(2));
    case 3:
      return bytes.readUInt32BE(advance(4));
    case 4:
      return bytes.readInt32BE(advance(4));
    case 5:
      return readText(bytes.readUInt16BE(advance(2)), encoding);
    case 6:
      offset += 4;
      return `${bytes[offset - 1]}.${bytes[offset - 2]}.${bytes[offset - 3]}.${bytes[offset - 4]}`;
    case 7:
      return bytes.readBigInt64BE(advance(8));
    case 8:
      return bytes.readBigUInt64BE(advance(8));
    case 9:
      return bytes[offset++] !== 0;
    case 10:
      return bytes[offset++];
    case 11:
      return bytes.readFloatBE(advance(4));
    case 12:
      return bytes.readDoubleBE(advance(8));
    case 13:
      return readText(bytes.readUInt32BE(advance(4)), encoding);
    default:
      throw new Error(`Unknown type ${type}`);
  }
}

function readArray(type: number): unknown[] {
  const count = bytes.readUInt16BE(advance(2));
  const elements = [];
  if (type < FIRST_NULLABLE) {
    for (let index = 0; index < count; index++) elements.push(readScalar(type - FIRST_ARRAY + 1));
    return elements;
  }
  const bitmap = advance(2 + ((count + 7) >> 3)) + 2;
  for (let index = 0; index < count; index++) {
    const isPresent = bytes[bitmap + (index >> 3)] & (1 << (index & 7));
    elements.push(isPresent ? readScalar(type - FIRST_NULLABLE + 1) : null);
  }
  return elements;
}

export function decodePlain(datagram: Buffer): PlainEvent {
  bytes = datagram;
  offset = 0;
  encoding = 'utf8';
  const name = readText(bytes[offset++], 'utf8');
  const count = bytes.readUInt16BE(advance(2));
  const attrs: Record<string, unknown> = {};
  for (let index = 0; index < count; index++) {
    const key = readText(bytes[offset++], 'utf8');
    const type = bytes[offset++];
    const value = type >= FIRST_ARRAY && type <= LAST_NULLABLE ? readArray(type) : readScalar(type);
    if (index === 0 && key === 'enc' && type === 2 && value === 0) encoding = 'latin1';
    attrs[key] = value;
  }
  if (offset !== bytes.length) throw new Error(`The event has ${offset} bytes, but the datagram has ${bytes.length}`);
  return { name, attrs };
}

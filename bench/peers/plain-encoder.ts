// A baseline LWES encoder for the sample events, built on Buffer's write methods.
type Typed = { type: 'uint16' | 'int16' | 'uint32'; value: number } | { type: 'ip_addr'; value: string };
type List = string[] | boolean[] | number[];
type Value = string | boolean | number | bigint | Typed | List;

const scratch = Buffer.alloc(65_507);

function writeText(text: string, offset: number, lengthBytes: number): number {
  const length = scratch.write(text, offset + lengthBytes);
  return scratch.writeUIntBE(length, offset, lengthBytes) + length;
}

function writeList(list: List, start: number): number {
  let offset = scratch.writeUInt16BE(list.length, start + 1);
  if (typeof list[0] === 'string') {
    scratch[start] = 133;
    for (const text of list as string[]) offset = writeText(text, offset, 2);
  } else if (typeof list[0] === 'boolean') {
    scratch[start] = 137;
    for (const flag of list) scratch[offset++] = Number(flag);
  } else if (list.every(Number.isInteger)) {
    scratch[start] = 132;
    for (const number of list as number[]) offset = scratch.writeInt32BE(number, offset);
  } else {
    scratch[start] = 140;
    for (const number of list as number[]) offset = scratch.writeDoubleBE(number, offset);
  }
  return offset;
}

function writeValue(value: Value, offset: number): number {
  if (Array.isArray(value)) return writeList(value, offset);
  const writeTag = (type: number) => scratch.writeUInt8(type, offset);
  if (typeof value === 'string') return writeText(value, writeTag(5), 2);
  if (typeof value === 'boolean') return scratch.writeUInt8(Number(value), writeTag(9));
  if (typeof value === 'bigint') return scratch.writeBigInt64BE(value, writeTag(7));
  if (typeof value === 'number') {
    return Number.isInteger(value)
      ? scratch.writeInt32BE(value, writeTag(4))
      : scratch.writeDoubleBE(value, writeTag(12));
  }
  if (value.type === 'ip_addr') {
    return value.value.split('.').reduceRight((next, octet) => scratch.writeUInt8(Number(octet), next), writeTag(6));
  }
  if (value.type === 'uint32') return scratch.writeUInt32BE(value.value, writeTag(3));
  return scratch.writeUInt16BE(value.value, writeTag(value.type === 'uint16' ? 1 : 2));
}

export function encodePlain({ name, attrs }: { name: string; attrs: Record<string, Value> }): Buffer {
  let offset = scratch.writeUInt16BE(Object.keys(attrs).length, writeText(name, 0, 1));
  for (const [key, value] of Object.entries(attrs)) offset = writeValue(value, writeText(key, offset, 1));
  return Buffer.from(scratch.subarray(0, offset));
}

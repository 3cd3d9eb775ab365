import * as fc from 'fast-check';
import { lwes } from 'hotrail';

/** Converts a vector's value to the form that `decode` returns. */
export function expectedValue({ type, value }) {
  if (type === 'byte_array') return Buffer.from(value);
  const scalar = (item) => {
    if (item === null) return null;
    if (/int64/.test(type)) return BigInt(item);
    return /float|double/.test(type) ? Number(item) : item;
  };
  return Array.isArray(value) ? value.map(scalar) : scalar(value);
}

export const expectedEntries = ({ attrs }) => attrs.map((attribute) => [attribute.key, expectedValue(attribute)]);

const SCALARS = {
  uint16: fc.nat(65_535),
  int16: fc.integer({ min: -32_768, max: 32_767 }),
  uint32: fc.nat(2 ** 32 - 1),
  int32: fc.integer(),
  string: fc.oneof(fc.string({ maxLength: 70 }), fc.string({ unit: 'binary' }), fc.string({ unit: 'binary-ascii' })),
  ip_addr: fc.ipV4(),
  int64: fc.oneof(fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n }), fc.maxSafeInteger().map(BigInt)),
  uint64: fc.bigInt({ min: 0n, max: 2n ** 64n - 1n }),
  boolean: fc.boolean(),
  byte: fc.nat(255),
  float: fc.float(),
  double: fc.oneof(
    fc.double(),
    fc.integer().map((cents) => cents / 100),
  ),
};

const typed = (type, value) => fc.record({ type: fc.constant(type), value });

const anyValue = fc.oneof(
  typed('long_string', SCALARS.string),
  ...Object.entries(SCALARS).flatMap(([type, value]) => [
    { weight: 3, arbitrary: typed(type, value) },
    typed(`${type}_array`, fc.array(value)),
    typed(`nullable_${type}_array`, fc.array(fc.option(value), { maxLength: 20 })),
  ]),
);

const anyLabel = fc.oneof(
  fc.constantFrom('a', 'b', 'url', '__proto__', 'constructor', '7', 'SenderIP', 'a_key_longer_than_sixteen_bytes'),
  fc.string({ unit: 'binary', minLength: 1, maxLength: 8 }),
);

export const anyEvent = fc.record({
  name: anyLabel,
  attrs: fc.array(fc.tuple(anyLabel, anyValue), { maxLength: 12 }).map((entries) => new Map(entries)),
});

export const anyDatagram = anyEvent.map(({ name, attrs }) => lwes.encode(name, attrs));

/** Events with bytes changed, removed or inserted. About a third are still valid. */
export const mutatedDatagram = fc
  .tuple(anyDatagram, fc.array(fc.tuple(fc.nat(), fc.nat(255), fc.nat(9)), { minLength: 1, maxLength: 3 }))
  .map(([datagram, edits]) => {
    const bytes = [...datagram];
    for (const [position, byte, kind] of edits) {
      const offset = position % (bytes.length + 1);
      if (kind === 0) bytes.length = offset;
      else if (kind === 1) bytes.splice(offset, 0, byte);
      else bytes[offset] = byte;
    }
    return Buffer.from(bytes);
  });

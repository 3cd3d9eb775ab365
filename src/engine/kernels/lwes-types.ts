/** The type bytes of LWES scalars. The first twelve also have array and nullable array types. */
export const Type = {
  UINT16: 1,
  INT16: 2,
  UINT32: 3,
  INT32: 4,
  STRING: 5,
  IP_ADDR: 6,
  INT64: 7,
  UINT64: 8,
  BOOLEAN: 9,
  BYTE: 10,
  FLOAT: 11,
  DOUBLE: 12,
  LONG_STRING: 13,
  /** Not a wire type: marks an IPv6 sender in a record header. */
  IPV6: 14,
} as const;

/** Added to a scalar's type. */
export const ARRAY = 128;
export const NULLABLE_ARRAY = 140;

export const getElementType = (arrayType: number): number =>
  arrayType - (arrayType > NULLABLE_ARRAY ? NULLABLE_ARRAY : ARRAY);

/** The size of each fixed-size wire type, and 0 for every other byte. */
export const FIXED_SIZES = new Uint8Array(256);
FIXED_SIZES.set([2, 2, 4, 4, 0, 4, 8, 8, 1, 1, 4, 8], Type.UINT16);

/** Set by the receiver, replacing any values from the sender. */
export const RECEIPT_KEYS = ['ReceiptTime', 'SenderIP', 'SenderPort'] as const;

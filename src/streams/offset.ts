/** The location of a message: its record's position in the log, and its index in that record. */
export type Offset = readonly [position: number, index: number];

export const compareOffsets = (left: Offset, right: Offset): number => left[0] - right[0] || left[1] - right[1];

export const maxOffset = (left: Offset, right: Offset): Offset => (compareOffsets(left, right) < 0 ? right : left);

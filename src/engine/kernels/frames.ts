// A frame is a header, the source node's name, and concatenated envelopes. Numbers are little-endian.
// docs/wire-format.md explains the fields, and native/kernels/frames.cc repeats the offsets that the kernel reads.

/** The bytes `ff 48`. Neither JSON nor CBOR can begin with `ff`. */
export const FRAME_MAGIC = 0x48ff;
export const FRAME_VERSION = 1;

export const FrameLayout = {
  magic: 0,
  version: 2,
  sourceLength: 3,
  length: 4,
  count: 8,
  stream: 12,
  origin: 16,
  sequence: 24,
  size: 32,
} as const;

/** Byte offsets within an envelope. The address, the metadata and the body follow these fields. */
export const EnvelopeLayout = {
  length: 0,
  addressLength: 4,
  metadataLength: 8,
  kind: 12,
  encoding: 13,
  time: 14,
  id: 22,
  size: 30,
} as const;

export const NOT_A_FRAME = -1;
export const UNSUPPORTED_VERSION = -2;
export const INVALID_LENGTH = -3;

/** The name cache is direct-mapped. A slot holds one byte with the name's length plus 1, followed by the name. */
export const NAME_SLOT_COUNT = 8192;
export const NAME_SLOT_BYTES = 128;
/** Replaces the slot index of a name that is too long to cache. */
export const UNCACHED = NAME_SLOT_COUNT;

export interface FrameKernel {
  /**
   * Validates every length field of `frame`. Returns the envelope count, or one of the negative error codes above.
   *
   * For a valid frame, looks up the source name and each address in `cache` by their bytes, and writes the results to
   * `slots` in that order: the slot index on a hit, `~slot` if the name was just inserted, or `UNCACHED`. An invalid
   * frame modifies neither array. `slots` needs one element more than the maximum envelope count of `frame`.
   */
  split(frame: Uint8Array, cache: Uint8Array, slots: Int32Array): number;
}

/** The purpose of an envelope. Readers skip unknown kinds. */
export enum EnvelopeKind {
  Event = 1,
  Meta = 2,
  Request = 3,
  Broadcast = 4,
  Gather = 5,
  /** A request that expects no reply. */
  Job = 6,
  Reply = 7,
  Failure = 8,
  Cancel = 9,
  Presence = 10,
  ValueQuery = 11,
  MetaQuery = 12,
  Retained = 13,
}

/** The encoding of an envelope's body. */
export enum BodyEncoding {
  Cbor = 0,
  Text = 1,
  Bytes = 2,
  LwesRecord = 3,
  /** Only in streams and between threads. */
  Json = 4,
}

/** The id of an envelope, in a frame with a nonzero stream, that reuses the frame's latest metadata. */
export const SAME_METADATA = 1;

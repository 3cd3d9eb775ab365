import { checkChoice } from '../../common/validation.js';
import { Major } from '../cbor-items.js';
import { WireError } from '../errors.js';
import { restoreBigints } from './bigints.js';
import { cborSerializer } from './cbor.js';
import { checkEnvelope, type Envelope, type Serializer } from './envelope.js';
import { jsonSerializer } from './json.js';

export type SerializerName = 'binary' | 'json' | 'cbor';

/** `binary` is undefined because frames use no serializer. */
export const SERIALIZERS: Readonly<Record<SerializerName, Serializer | undefined>> = {
  binary: undefined,
  json: jsonSerializer,
  cbor: cborSerializer,
};
const SERIALIZER_NAMES = Object.keys(SERIALIZERS) as SerializerName[];

/** Decodes with `nodeSerializer` if it is custom, and otherwise, or on failure, as JSON or CBOR by the first byte. */
export function readEnvelope(
  bytes: Buffer,
  nodeSerializer?: Serializer,
): { envelope: Envelope; serializer: Serializer } {
  const isCustom =
    nodeSerializer !== undefined && nodeSerializer !== jsonSerializer && nodeSerializer !== cborSerializer;
  const standard = bytes[0] >> 5 === Major.Map ? cborSerializer : jsonSerializer;
  let cause: unknown;
  for (const serializer of isCustom ? [nodeSerializer, standard] : [standard]) {
    try {
      return { envelope: restoreBigints(checkEnvelope(serializer.decode(bytes))), serializer };
    } catch (error) {
      cause ??= error;
    }
  }
  throw cause instanceof WireError
    ? cause
    : new WireError(`Invalid message of ${bytes.length} bytes: it is neither a frame nor an envelope`, { cause });
}

export function checkSerializerName(serializer: unknown): void {
  if (serializer !== undefined) checkChoice('serializer', serializer, SERIALIZER_NAMES);
}

import { isPromise } from 'node:util/types';
import type { SenderReader } from '../../channels/udp/sender-address.js';
import type { JsonFieldReader } from '../../codec/json-fields.js';
import { type JsonInputLimits, JsonInputParser } from '../../codec/json-input.js';
import type { JsonValue } from '../../codec/json-value.js';
import { noop } from '../../common/deferred.js';
import { ArgumentError } from '../../common/errors.js';
import { HEADER_BYTES } from '../../engine/kernels/record.js';
import type { MessagePublisher } from './message-publisher.js';
import type { DatagramDecoder, PublishDecoded } from './options.js';

/** Publishes the messages of the record from `offset` to `end`, or throws. It must keep no reference to `batch`. */
export type RecordDecoder = (batch: Buffer, offset: number, end: number) => void;

/** The size of a datagram already bounds the size and the number of its values. */
const JSON_LIMITS: JsonInputLimits = { maxLineBytes: Infinity, maxValues: Infinity, maxDepth: 64 };

/** A datagram is validated whole, so a malformed one publishes nothing. */
export function createJsonDecoder(
  publisher: MessagePublisher,
  reader: JsonFieldReader,
  topicField: string | undefined,
): RecordDecoder {
  return (batch, offset, end) => {
    const sources: JsonValue[] = [];
    const bytes = batch.subarray(offset + HEADER_BYTES, end);
    new JsonInputParser(bytes, reader, JSON_LIMITS, true, (source) => sources.push(source)).parseSlice(Infinity);
    for (const source of sources) publisher.publishJson(source, topicField);
  };
}

export function createCustomDecoder(
  publisher: MessagePublisher,
  senders: SenderReader,
  decode: DatagramDecoder,
): RecordDecoder {
  let isDecoding = false;
  const publish: PublishDecoded = (topic, value) => {
    if (!isDecoding) throw new ArgumentError('publish was called after decode returned; use router.publish');
    publisher.publish(topic, value);
  };
  return (batch, offset, end) => {
    // Not from the Buffer pool, so that a slice that the decoder keeps retains only this datagram.
    const bytes = Buffer.allocUnsafeSlow(end - offset - HEADER_BYTES);
    batch.copy(bytes, 0, offset + HEADER_BYTES, end);
    isDecoding = true;
    try {
      const result: unknown = decode(bytes, publish, senders.read(batch, offset));
      if (result === undefined || !isPromise(result)) return;
      result.catch(noop);
      throw new ArgumentError('decode must be synchronous, but it returned a promise');
    } finally {
      isDecoding = false;
    }
  };
}

// Publishes values that were parsed from JSON text, so that what serializes them can reuse the text.

import type { JsonValue } from '../../codec/json-value.js';
import type { AppendSink } from '../append-sink.js';
import type { ProducerState } from '../backpressure/producer-state.js';
import { runWithJsonSource, selectJsonValue } from '../json-source.js';
import { createMessage, NO_HEADERS, timestamp } from '../message.js';
import type { Bus } from './bus.js';

/** Bounds on the encoded bytes for each byte of JSON text, and on the rest of an envelope. */
const MAX_JSON_EXPANSION = 4;
const MAX_OVERHEAD_BYTES = 16 << 10;

/** Publishes or appends `source.value`. Streams, threads and WebSocket clients receive `source.text`. */
export function publishJson(
  bus: Bus,
  producer: ProducerState,
  topic: string,
  source: JsonValue,
  timestampMicros: number,
): boolean {
  bus.checkStarted();
  const route = bus.routes.get(topic);
  const value = selectJsonValue(source, producer.sink, route);
  return runWithJsonSource(
    createMessage(topic, value, timestampMicros, NO_HEADERS, false, undefined, bus.sender),
    source,
    (message) => bus.send(producer, route, message, producer.sink === undefined ? 'shared' : 'local'),
  );
}

/** Throws what `publishJson` would throw because of this topic or value, and publishes nothing. */
export function checkJson(bus: Bus, sink: AppendSink | undefined, topic: string, source: JsonValue): void {
  const route = bus.routes.get(topic);
  const { policy } = route;
  if (policy === undefined && sink === undefined && bus.forwarder === undefined) return;
  const value = selectJsonValue(source, sink, route);
  const headers = bus.tracer?.previewPublishHeaders() ?? NO_HEADERS;
  const message = createMessage(topic, value, timestamp(), headers, false, undefined, bus.sender);
  const headersLength = headers === NO_HEADERS ? 0 : JSON.stringify(headers).length;
  const textLength = source.end - source.start + topic.length + headersLength;
  const maxSizeBytes = MAX_JSON_EXPANSION * textLength + MAX_OVERHEAD_BYTES;
  if (policy !== undefined) bus.retention.createEntry(policy, message);
  if (sink === undefined) bus.forwarder?.checkMessage(message, maxSizeBytes);
  else runWithJsonSource(message, source, () => sink.checkMessage(message, maxSizeBytes));
}

// The `query` and `positions` presence messages, by which a subscriber gets a publisher's sequence numbers.

import { WireError } from '../../codec/errors.js';
import type { Channel } from '../channel.js';
import type { NetworkContext } from '../connection.js';
import type { ControlSender, Recipient } from '../control-sender.js';
import type { DecodedEnvelope } from '../envelopes/decoded-envelope.js';

/** Selects streams by destination, by number, or with `true` all of them. */
export type StreamSelector = string | number | true;

export type StreamPosition = [
  stream: number,
  destination: string,
  position: number,
  createdAt: number,
  lastEventAt: number,
];

/** Times are values of the publisher's `performance.now()`. */
export interface PositionReport {
  readonly now: number;
  /** When the publisher last lost its connection, or -Infinity. */
  readonly disconnectedAt: number;
  readonly streams: StreamPosition[];
  /** False if another report for the same query follows. */
  readonly isLast: boolean;
}

const POSITION_TYPES = ['number', 'string', 'number', 'number', 'number'];

const isStreamPosition = (row: unknown): boolean =>
  Array.isArray(row) && POSITION_TYPES.every((type, index) => typeof row[index] === type);

export function parsePositionReport(value: unknown): PositionReport {
  const { now, disconnectedAt, streams } = Object(value);
  const hasTimes = Number.isFinite(now) && typeof disconnectedAt === 'number';
  if (hasTimes && Array.isArray(streams) && streams.every(isStreamPosition)) return value as PositionReport;
  throw new WireError("Invalid 'positions' message: expected the fields now, disconnectedAt and streams");
}

/** A query's id is the time at which it was sent, which the reports repeat. */
export function sendPositionQuery(
  control: ControlSender,
  recipient: Recipient,
  selectors: Set<StreamSelector>,
): number {
  let sentAt = 0;
  for (const chunk of control.splitIntoChunks(selectors)) {
    sentAt = performance.now();
    control.sendPresence(recipient, 'query', sentAt, chunk);
  }
  return sentAt;
}

function selectChannels(channels: Map<string, Channel>, selectors: unknown[]): Channel[] {
  if (selectors.every((selector) => typeof selector === 'string')) {
    return selectors.flatMap((destination) => channels.get(destination) ?? []);
  }
  const selected = new Set(selectors);
  return [...channels.values()].filter(
    ({ stream, destination }) => selected.has(true) || selected.has(stream) || selected.has(destination),
  );
}

export function replyWithPositions(
  context: NetworkContext,
  control: ControlSender,
  channels: Map<string, Channel>,
  { origin, id, value }: DecodedEnvelope,
): void {
  if (origin === context.origin) return;
  if (!Array.isArray(value)) throw new WireError("Invalid 'query' message: expected an array of stream selectors");
  const now = performance.now();
  const positions = selectChannels(channels, value).map(
    ({ stream, destination, position, createdAt, lastFrameAt, writer }): StreamPosition => {
      const lastEventAt = writer.count > 0 ? now : lastFrameAt;
      return [stream, destination, position, createdAt, lastEventAt];
    },
  );
  const chunks = control.splitIntoChunks(positions);
  for (const streams of chunks) {
    const { disconnectedAt } = context;
    const report: PositionReport = { now, disconnectedAt, streams, isLast: streams === chunks.at(-1) };
    control.sendPresence(origin, 'positions', id as number, report);
  }
}

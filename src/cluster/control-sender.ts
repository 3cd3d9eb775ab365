import { EnvelopeKind } from '../codec/envelope.js';
import type { NetworkContext } from './connection.js';
import { CONTROL, getInboxDestination } from './destinations.js';
import type { Outbox } from './outbox.js';

/** The origin of one node, or undefined for all nodes. */
export type Recipient = number | undefined;

/** Sends control messages: presence, replay queries and cancellations. */
export class ControlSender {
  constructor(
    private readonly context: NetworkContext,
    private readonly outbox: Pick<Outbox, 'getChannel' | 'add'>,
  ) {}

  /** Drops the message if the transport is disconnected. Never throws. */
  send(recipient: Recipient, kind: EnvelopeKind, address: string, id: number, value: unknown): void {
    const { context, outbox } = this;
    if (!context.isOnline) return;
    try {
      const channel =
        recipient === undefined
          ? outbox.getChannel('BROADCAST_REQUEST', CONTROL, true)
          : outbox.getChannel('RESPONSE', getInboxDestination(recipient), true);
      outbox.add(channel, kind, address, 0, id, value);
    } catch (error) {
      context.report(error);
    }
  }

  sendPresence(recipient: Recipient, verb: string, id = 0, value?: unknown): void {
    this.send(recipient, EnvelopeKind.Presence, verb, id, value);
  }

  /** Splits JSON-compatible `items` into one or more lists that each encode to well under the message size limit. */
  splitIntoChunks<Item>(items: Iterable<Item>): Item[][] {
    const { maxMessageBytes, maxBufferedBytes, transport } = this.context;
    const maxChunkBytes = Math.min(maxMessageBytes, maxBufferedBytes, transport.maxMessageBytes ?? Infinity) / 4;
    const chunks: Item[][] = [[]];
    let chunkBytes = 0;
    for (const item of items) {
      if (chunkBytes >= maxChunkBytes) {
        chunks.push([]);
        chunkBytes = 0;
      }
      chunks[chunks.length - 1].push(item);
      chunkBytes += Buffer.byteLength(JSON.stringify(item));
    }
    return chunks;
  }
}

// A transport with the four required operations, backed by an EventEmitter, run against the conformance suite.
import { EventEmitter } from 'node:events';
import { test } from 'node:test';
import { KIND_PREFIXES, type MessageHandler, type MessageKind, type Transport, TransportError } from 'hotrail';
import { testTransport } from 'hotrail/testing';

class EmitterTransport implements Transport {
  private handler: MessageHandler | undefined;
  private readonly channels: string[] = [];
  private closed = false;
  private readonly broker: EventEmitter;

  constructor(broker: EventEmitter) {
    this.broker = broker;
  }

  async send(kind: MessageKind, destination: string, bytes: Uint8Array): Promise<void> {
    if (this.closed) throw new TransportError('The transport is closed');
    const channel = KIND_PREFIXES[kind] + destination;
    const listeners = this.broker.listeners(channel);
    if (kind === 'REQUEST') listeners[Math.floor(Math.random() * listeners.length)]?.(bytes);
    else this.broker.emit(channel, bytes);
  }

  async subscribe(kind: MessageKind, destination: string): Promise<void> {
    const channel = KIND_PREFIXES[kind] + destination;
    this.channels.push(channel);
    this.broker.on(channel, this.receive);
  }

  setMessageHandler(handler: MessageHandler): void {
    this.handler = handler;
  }

  async close(): Promise<void> {
    this.closed = true;
    for (const channel of this.channels) this.broker.off(channel, this.receive);
  }

  /** A broker with acknowledgements would ACK when the promise resolves, and NACK when it rejects. */
  private readonly receive = (bytes: Uint8Array) => void this.handler?.(bytes).catch(() => {});
}

const broker = new EventEmitter();
testTransport(test, () => new EmitterTransport(broker));

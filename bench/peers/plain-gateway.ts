// A baseline gateway built on dgram, RegExp, JSON.stringify and ws. It serializes values as Hotrail's `/` endpoint does.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { type WebSocket, WebSocketServer } from 'ws';
import { decodePlain, type PlainEvent } from './plain-decoder.ts';

type Listener = (event: PlainEvent) => void;

interface Config {
  ip: string;
  port: number;
  batchSize?: number;
  maxSecs?: number;
  requests: Record<string, string[]>;
  filters?: { name: string; attribute: string; value: string }[];
}

const channels = new Map<string, Set<Listener>>();

function getListeners(ip: string, port: number): Set<Listener> {
  const existing = channels.get(`${ip}:${port}`);
  if (existing) return existing;
  const listeners = new Set<Listener>();
  channels.set(`${ip}:${port}`, listeners);
  const socket = createSocket({ type: 'udp4', recvBufferSize: 4 << 20 }).bind(port, ip);
  socket.on('message', (datagram, sender) => {
    let event: PlainEvent;
    try {
      event = decodePlain(datagram);
    } catch {
      return;
    }
    event.attrs.ReceiptTime = Date.now();
    event.attrs.SenderIP = sender.address;
    event.attrs.SenderPort = sender.port;
    for (const listener of listeners) listener(event);
  });
  return listeners;
}

function project({ name, attrs }: PlainEvent, keys: string[]): PlainEvent {
  const selected: PlainEvent['attrs'] = {};
  for (const key of keys) selected[key] = attrs[key];
  return { name, attrs: selected };
}

function subscribe(ws: WebSocket, config: Config): void {
  const { batchSize = 100, maxSecs = 60 } = config;
  const requests = new Map(Object.entries(config.requests));
  const anyName = requests.get('');
  const filters = (config.filters ?? []).map(({ name, attribute, value }) => ({
    name: new RegExp(`^(?:${name})$`),
    attribute,
    value: new RegExp(`^(?:${value})$`),
  }));
  let data: PlainEvent[] = [];
  const timer = setTimeout(send, maxSecs * 1000);

  function send(): void {
    ws.send(JSON.stringify({ type: 'data', msg: '', data }));
    data = [];
    timer.refresh();
  }

  function onEvent(event: PlainEvent): void {
    const keys = requests.get(event.name) ?? anyName;
    if (!keys) return;
    for (const filter of filters) {
      const value = event.attrs[filter.attribute];
      if (value === undefined || !filter.name.test(event.name) || !filter.value.test(String(value))) return;
    }
    if (data.push(keys.length === 0 ? event : project(event, keys)) >= batchSize) send();
  }

  const listeners = getListeners(config.ip, config.port).add(onEvent);
  ws.on('close', () => {
    listeners.delete(onEvent);
    clearTimeout(timer);
  });
}

/** Resolves to its URL. */
export async function startPlainGateway(): Promise<string> {
  // Much faster than a replacer function, which would be called for every value.
  Object.defineProperty(BigInt.prototype, 'toJSON', {
    value(this: bigint) {
      const number = Number(this);
      return Number.isSafeInteger(number) ? number : String(this);
    },
  });
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  server.on('connection', (ws) => {
    ws.on('error', () => ws.terminate());
    ws.once('message', (text) => subscribe(ws, JSON.parse(text.toString())));
  });
  await once(server, 'listening');
  return `ws://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

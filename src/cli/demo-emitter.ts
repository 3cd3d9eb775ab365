import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { isIPv6 } from 'node:net';
import { parseEndpoint } from '../common/endpoint.js';
import { getErrorMessage, HotrailError } from '../common/errors.js';
import { formatInterface } from '../engine/pure/udp/socket.js';
import { lwes } from '../index.js';
import type { SocketAddress } from './arguments.js';

export interface DemoEmitterOptions extends SocketAddress {
  interface?: string;
  /** Milliseconds between events. */
  interval?: number;
  onError(error: Error): void;
}

/** Encodes the events of the Java server's demo, whose example clients request them by name. */
function encodeDemoEvent(count: number): Uint8Array {
  const common = { enc: { type: 'int16', value: 1 }, count: BigInt(count) } as const;
  if (count % 2 === 0) return lwes.encode('Click', { ...common, url: 'http://www.example.com' });
  if (count % 3 !== 0) return lwes.encode('Ad', { ...common, text: 'Buy my product' });
  return lwes.encode('Search', { ...common, term: "the thing I'm searching for", lat: 51.503363, lon: -0.127625 });
}

/** Sends an event every `interval` until the returned function is called. */
export async function startDemoEmitter(options: DemoEmitterOptions): Promise<() => void> {
  const { interval = 1000, onError } = options;
  const { ip, port, multicast, interface: resolvedInterface } = parseEndpoint(options);
  const multicastInterface = resolvedInterface && formatInterface(ip, resolvedInterface);
  const socket = createSocket(isIPv6(ip) ? 'udp6' : 'udp4');
  try {
    await once(socket.bind(), 'listening');
    if (multicast) {
      // Linux keeps a TTL of 0 on the host only while the host is a member of the group.
      socket.setMulticastTTL(0);
      socket.addMembership(ip, multicastInterface);
      if (multicastInterface) socket.setMulticastInterface(multicastInterface);
    }
  } catch (cause) {
    socket.close();
    const message = `The demo emitter cannot send to ${ip} (${getErrorMessage(cause)}); try --emit 127.0.0.1:${port}`;
    throw new HotrailError('ERR_EMIT', message, { cause });
  }
  socket.on('error', onError);
  let count = 0;
  const timer = setInterval(
    () => socket.send(encodeDemoEvent(count++), port, ip, (error) => error && onError(error)),
    interval,
  );
  return () => {
    clearInterval(timer);
    socket.close();
  };
}

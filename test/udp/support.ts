import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { listenUdp } from 'hotrail/udp';
import { onTestFinished } from 'vitest';
import { createTestRouter } from '../support/router.js';

/** Opens a plain socket on `from`, which sends to a listener. */
export async function openSender({ ip, port }, from = ip) {
  const socket = createSocket(ip.includes(':') ? 'udp6' : 'udp4');
  onTestFinished(() => void socket.close());
  await once(socket.bind(0, from), 'listening');
  const send = async (...datagrams) => {
    for (const datagram of datagrams) await new Promise((resolve) => socket.send(datagram, port, ip, resolve));
  };
  return { send, address: { ip: from, port: socket.address().port } };
}

/** Starts a router that collects the messages of its listener, and a socket that sends to that listener. */
export async function startUdpListener(options = {}, pattern = '*') {
  const router = createTestRouter();
  const messages = [];
  router.subscribe(pattern, (message) => void messages.push(message));
  const listener = await listenUdp(router, { port: 0, ...options });
  return { router, listener, messages, errors: router.errors, ...(await openSender(listener)) };
}

export const getEntries = (messages) => messages.map(({ topic, value }) => [topic, value]);

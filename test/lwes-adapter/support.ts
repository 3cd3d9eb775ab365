import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { isIPv6 } from 'node:net';
import { createRouter, lwes } from 'hotrail';
import { expect, onTestFinished } from 'vitest';
import { packBatch } from '#internal/engine/kernels/record.js';
import { defaultEngine } from '#internal/engine/load.js';

/** Starts a router that collects the messages of its listener, and an emitter that sends to that listener. */
export async function startListener(options = {}, pattern = '*') {
  const errors = [];
  const messages = [];
  const router = createRouter({ onError: (error) => errors.push(error) });
  onTestFinished(() => router.close());
  router.subscribe(pattern, (message) => void messages.push(message));
  const listener = await lwes.listen(router, { port: 0, ...options });
  const emitter = await openEmitter(listener, options.interface);
  const waitForMessages = (count) => expect.poll(() => messages.length, { timeout: 10_000, interval: 5 }).toBe(count);
  return { router, listener, emitter, messages, errors, waitForMessages };
}

export async function openEmitter({ ip, port }, name?: string) {
  const emitter = await lwes.createEmitter({ ip, port, interface: name });
  onTestFinished(() => emitter.close());
  return emitter;
}

/** Sends datagrams in one batch, and waits until a plain dgram socket has received them all. Both lists are in hex. */
export async function sendSizes(sizes: number[], ip = '127.0.0.1', name?: string) {
  const socket = createSocket({ type: isIPv6(ip) ? 'udp6' : 'udp4', recvBufferSize: 2 ** 20 });
  onTestFinished(() => void socket.close());
  const received = [];
  socket.on('message', (datagram) => received.push(datagram.toString('hex')));
  await once(socket.bind(0, ip), 'listening');
  if (name) socket.addMembership(ip, name);
  const sender = await defaultEngine.udp.openSender({ ip, port: socket.address().port, interface: name });
  const datagrams = sizes.map((size, index) => Buffer.alloc(size, index));
  await sender.send(packBatch(datagrams));
  sender.close();
  await expect.poll(() => received.length, { timeout: 10_000, interval: 5 }).toBe(sizes.length);
  return { received, sent: datagrams.map((datagram) => datagram.toString('hex')) };
}

export async function expectSizesToArrive(sizes: number[], ip?: string, name?: string) {
  const { received, sent } = await sendSizes(sizes, ip, name);
  expect(received).toEqual(sent);
}

export const blockEventLoop = (durationMs: number) =>
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, durationMs);

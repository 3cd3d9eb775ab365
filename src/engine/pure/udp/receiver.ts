import type { RemoteInfo, Socket } from 'node:dgram';
import { once } from 'node:events';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { unmapIpv4 } from '../../../common/endpoint.js';
import type { Receipt } from '../../kernels/record.js';
import type { Receiver, ReceiverCounters, ReceiverOptions } from '../../kernels/udp.js';
import { Ring } from './ring.js';
import { findOwnSocket, formatInterface, listKernelSockets, openSocket, parseIpAddress } from './socket.js';

/**
 * libuv reads 32 datagrams per event loop iteration. This empties any socket buffer, while bounding `stop` under
 * continuous traffic.
 */
const MAX_DRAIN_ITERATIONS = 1000;

export class DgramReceiver implements Receiver {
  port = 0;
  socketBufferBytes = 0;
  hasMore = false;
  private readonly socket: Socket;
  private readonly ring: Ring;
  private readonly counts: ReceiverCounters = { received: 0, ringOverflows: 0, kernelDrops: 0 };
  private readonly receipt: Receipt = { time: 0, address: [], port: 0 };
  private lastSender = '';
  private inode: string | undefined;
  private isReaderIdle = true;

  constructor(
    private readonly options: ReceiverOptions,
    private readonly onReadable: () => void,
  ) {
    this.ring = new Ring(options.ringBytes);
    const { ip, multicast, reusePort, socketBufferBytes } = options;
    this.socket = openSocket(ip, { reuseAddr: multicast, reusePort, recvBufferSize: socketBufferBytes });
    this.socket.on('message', (datagram, sender) => this.receiveDatagram(datagram, sender));
  }

  async open(): Promise<this> {
    const { ip, port, multicast, interface: interfaceName } = this.options;
    const existingInodes = new Set(listKernelSockets(ip).map((socket) => socket.inode));
    try {
      const listening = once(this.socket, 'listening');
      this.socket.bind({ address: this.getBindAddress(), port, exclusive: true });
      const newSockets = listKernelSockets(ip).filter((socket) => !existingInodes.has(socket.inode));
      await listening;
      this.port = this.socket.address().port;
      this.socketBufferBytes = this.socket.getRecvBufferSize();
      this.inode = findOwnSocket(newSockets.filter((socket) => socket.port === this.port))?.inode;
      if (multicast) this.socket.addMembership(ip, interfaceName && formatInterface(ip, interfaceName));
    } catch (error) {
      this.socket.close();
      throw error;
    }
    // Read errors on an unconnected socket are transient, and the socket continues to receive.
    this.socket.on('error', () => {});
    return this;
  }

  read(batch: Buffer): number {
    const length = this.ring.pop(batch);
    this.hasMore = !this.ring.isEmpty;
    this.isReaderIdle = !this.hasMore;
    return length;
  }

  getCounters(): ReceiverCounters {
    const ownSocket = this.inode && listKernelSockets(this.options.ip).find((socket) => socket.inode === this.inode);
    if (ownSocket) this.counts.kernelDrops = ownSocket.drops;
    return { ...this.counts };
  }

  /** A connected socket matches only its peer, which here is itself. After a failure it receives until it is closed. */
  leavePortGroup(): void {
    this.socket.connect(this.port, this.options.ip);
  }

  async stop(): Promise<void> {
    // The current event loop iteration may end without polling the socket.
    await yieldToEventLoop();
    for (
      let iteration = 0, previousCount = -1;
      iteration < MAX_DRAIN_ITERATIONS && previousCount !== this.counts.received;
      iteration++
    ) {
      previousCount = this.counts.received;
      await yieldToEventLoop();
    }
    this.getCounters();
    this.inode = undefined;
    await new Promise<void>((resolve) => this.socket.close(resolve));
  }

  /**
   * Binding to the group excludes other groups and unicast. Windows rejects that, and filters by membership instead.
   */
  private getBindAddress(): string | undefined {
    const { ip, multicast, interface: interfaceName } = this.options;
    if (multicast && process.platform === 'win32') return undefined;
    return interfaceName && ip.includes(':') ? `${ip}%${interfaceName}` : ip;
  }

  private receiveDatagram(datagram: Buffer, { address, port }: RemoteInfo): void {
    const { receipt } = this;
    if (address !== this.lastSender) {
      this.lastSender = address;
      receipt.address = parseIpAddress(unmapIpv4(address));
    }
    receipt.port = port;
    receipt.time = Date.now() * 1000;
    this.counts.received++;
    if (!this.ring.push(datagram, receipt)) this.counts.ringOverflows++;
    if (this.isReaderIdle) setImmediate(this.onReadable);
    this.isReaderIdle = false;
  }
}

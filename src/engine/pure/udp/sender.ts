import type { Socket } from 'node:dgram';
import { once } from 'node:events';
import { getRecordLength, HEADER_BYTES } from '../../kernels/record.js';
import type { Sender, SenderOptions } from '../../kernels/udp.js';
import { formatInterface, openSocket } from './socket.js';

export class DgramSender implements Sender {
  private readonly socket: Socket;

  constructor(private readonly options: SenderOptions) {
    this.socket = openSocket(options.ip);
  }

  async open(): Promise<this> {
    const { ip, ttl = 1, interface: interfaceName } = this.options;
    try {
      const listening = once(this.socket, 'listening');
      this.socket.bind({ exclusive: true });
      await listening;
      this.socket.setMulticastTTL(ttl);
      if (interfaceName) this.socket.setMulticastInterface(formatInterface(ip, interfaceName));
    } catch (error) {
      this.socket.close();
      throw error;
    }
    this.socket.unref();
    return this;
  }

  send(batch: Buffer): Promise<void> {
    const { ip, port } = this.options;
    return new Promise((resolve, reject) => {
      let pendingCount = 1;
      const onSent = (error: Error | null) => {
        if (error) reject(error);
        else if (--pendingCount === 0) resolve();
      };
      for (let offset = 0; offset < batch.length; offset += getRecordLength(batch, offset)) {
        pendingCount++;
        this.socket.send(batch, offset + HEADER_BYTES, getRecordLength(batch, offset) - HEADER_BYTES, port, ip, onSent);
      }
      onSent(null);
    });
  }

  close(): void {
    this.socket.close();
  }
}

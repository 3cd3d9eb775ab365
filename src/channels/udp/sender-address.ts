import { SocketAddress } from 'node:net';
import { Type } from '../../engine/kernels/lwes-types.js';
import { ADDRESS_OFFSET, ADDRESS_TYPE_OFFSET, HEADER_BYTES, PORT_OFFSET } from '../../engine/kernels/record.js';
import { readAddress, readUint16 } from '../../engine/pure/lwes/values.js';

/** The source address of a datagram. UDP does not authenticate it. */
export interface DatagramSender {
  readonly ip: string;
  readonly port: number;
}

/** Reads the senders of records. Consecutive datagrams from one sender allocate nothing. */
export class SenderReader {
  private readonly lastHeader = new Uint8Array(HEADER_BYTES);
  private sender: DatagramSender = { ip: '', port: 0 };

  read(batch: Buffer, offset: number): DatagramSender {
    const port = readUint16(batch, offset + PORT_OFFSET);
    if (!this.hasLastAddress(batch, offset)) {
      batch.copy(this.lastHeader, 0, offset, offset + HEADER_BYTES);
      const type = batch[offset + ADDRESS_TYPE_OFFSET];
      const address = readAddress(batch, offset + ADDRESS_OFFSET, type);
      const ip = type === Type.IP_ADDR ? address : new SocketAddress({ address, family: 'ipv6' }).address;
      this.sender = { ip, port };
    } else if (port !== this.sender.port) {
      this.sender = { ip: this.sender.ip, port };
    }
    return this.sender;
  }

  private hasLastAddress(batch: Buffer, offset: number): boolean {
    const end = batch[offset + ADDRESS_TYPE_OFFSET] === Type.IP_ADDR ? ADDRESS_OFFSET + 4 : HEADER_BYTES;
    for (let index = ADDRESS_TYPE_OFFSET; index < end; index++) {
      if (batch[offset + index] !== this.lastHeader[index]) return false;
    }
    return true;
  }
}

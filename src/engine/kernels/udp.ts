import type { Endpoint } from '../../common/endpoint.js';

export type { Endpoint };

export interface ReceiverOptions extends Endpoint {
  ringBytes: number;
  socketBufferBytes: number;
  /** Sets `SO_REUSEPORT`. Only for a unicast address. */
  reusePort?: boolean;
}

export interface ReceiverCounters {
  /** Datagrams read from the socket, including ring overflows. */
  received: number;
  ringOverflows: number;
  /** Datagrams that the operating system dropped because the socket buffer was full. Available only on Linux. */
  kernelDrops: number;
}

export interface Receiver {
  readonly port: number;
  /** The size of the receive buffer that the system granted, as `SO_RCVBUF` reports it. */
  readonly socketBufferBytes: number;
  /** Moves the oldest records to `batch`, which must have `BATCH_BYTES`. Returns the number of bytes written. */
  read(batch: Buffer): number;
  /** Whether records remained after the last `read`. If not, the next datagram triggers `onReadable`. */
  readonly hasMore: boolean;
  getCounters(): ReceiverCounters;
  /** Under load, the receiver thread lingers for 200 µs to fill a batch. Extended linger allows up to 1 ms. */
  setExtendedLinger?(isEnabled: boolean): void;
  /** With `reusePort`: makes the kernel pass new datagrams to the port's other sockets. Queued ones remain readable. */
  leavePortGroup(): void;
  /** Drains the socket into the ring and closes it. `read` and `getCounters` remain usable. */
  stop(): Promise<void>;
}

export interface SenderOptions extends Omit<Endpoint, 'multicast'> {
  /** The multicast TTL. Defaults to 1; 0 keeps datagrams on this host. */
  ttl?: number;
}

export interface Sender {
  /** Sends the datagram of each record, in order. Until it settles, do not call it again or modify `batch`. */
  send(batch: Buffer): Promise<void>;
  close(): void;
}

/** Errors have the system error's `code`. */
export interface UdpKernel {
  openReceiver(options: ReceiverOptions, onReadable: () => void): Promise<Receiver>;
  openSender(options: SenderOptions): Promise<Sender>;
}

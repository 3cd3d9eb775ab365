import { setTimeout as sleep } from 'node:timers/promises';
import { getSystemErrorName } from 'node:util';
import type { Receiver, ReceiverCounters, ReceiverOptions, Sender, UdpKernel } from '../kernels/udp.js';
import { udpKernel as dgramKernel } from '../pure/udp/kernel.js';

interface AddonReceiver {
  getPort(): number;
  getSocketBufferBytes(): number;
  /** Returns 2 * the bytes read, plus 1 if more records are queued. */
  read(batch: Buffer): number;
  readCounters(values: Float64Array): void;
  setExtendedLinger(isEnabled: boolean): void;
  leavePortGroup(): void;
  stop(): void;
}

interface AddonSender {
  /** Sends until the send buffer is full. Returns the offset of the first unsent record. */
  send(batch: Buffer, offset: number): number;
  close(): void;
}

/** As `udp::BindMode` in the addon. */
const BindMode = { EXCLUSIVE: 0, REUSE_PORT: 1, MULTICAST: 2 } as const;

type Target = [ip: string, port: number, interfaceName: string];

export interface UdpAddon {
  isSupported: boolean;
  Receiver: new (
    ...args: [...Target, bindMode: number, socketBufferBytes: number, ringBytes: number, onReadable: () => void]
  ) => AddonReceiver;
  Sender: new (...args: [...Target, ttl: number]) => AddonSender;
}

function callWithErrorCode<T>(call: () => T): T {
  try {
    return call();
  } catch (error) {
    const failure = error as NodeJS.ErrnoException;
    if (failure.errno) failure.code = getSystemErrorName(failure.errno);
    throw failure;
  }
}

class ThreadReceiver implements Receiver {
  readonly port: number;
  readonly socketBufferBytes: number;
  hasMore = false;
  private readonly handle: AddonReceiver;

  constructor(addon: UdpAddon, options: ReceiverOptions, onReadable: () => void) {
    const { ip, port, interface: interfaceName = '', multicast, reusePort, socketBufferBytes, ringBytes } = options;
    const bindMode = multicast ? BindMode.MULTICAST : reusePort ? BindMode.REUSE_PORT : BindMode.EXCLUSIVE;
    this.handle = new addon.Receiver(ip, port, interfaceName, bindMode, socketBufferBytes, ringBytes, onReadable);
    this.port = this.handle.getPort();
    this.socketBufferBytes = this.handle.getSocketBufferBytes();
  }

  read(batch: Buffer): number {
    const result = this.handle.read(batch);
    this.hasMore = (result & 1) === 1;
    return result >> 1;
  }

  getCounters(): ReceiverCounters {
    const values = new Float64Array(3);
    this.handle.readCounters(values);
    return { received: values[0], ringOverflows: values[1], kernelDrops: values[2] };
  }

  setExtendedLinger(isEnabled: boolean): void {
    this.handle.setExtendedLinger(isEnabled);
  }

  leavePortGroup(): void {
    this.handle.leavePortGroup();
  }

  async stop(): Promise<void> {
    this.handle.stop();
  }
}

function createSender(handle: AddonSender): Sender {
  return {
    async send(batch) {
      for (let offset = 0; ; await sleep(1)) {
        offset = callWithErrorCode(() => handle.send(batch, offset));
        if (offset === batch.length) return;
      }
    },
    close: () => handle.close(),
  };
}

export function createUdpKernel(addon: UdpAddon): UdpKernel {
  if (!addon.isSupported) return dgramKernel;
  return {
    openReceiver: async (options, onReadable) =>
      callWithErrorCode(() => new ThreadReceiver(addon, options, onReadable)),
    openSender: async ({ ip, port, interface: interfaceName = '', ttl = 1 }) =>
      createSender(callWithErrorCode(() => new addon.Sender(ip, port, interfaceName, ttl))),
  };
}

import { EventDispatcher } from '../../channels/lwes/event-dispatcher.js';
import { Channel } from '../../channels/udp/channel.js';
import { formatEndpoint, parseEndpoint } from '../../common/endpoint.js';
import { defaultEngine } from '../../engine/load.js';
import type { SocketAddress } from '../arguments.js';
import { formatCount, printStatus, reportError } from '../status.js';
import type { CommonFlags } from './flags.js';

const CHECK_INTERVAL_MS = 1000;
/** Too short for a reader of the output to notice, and long enough to write it in large blocks. */
const READ_INTERVAL_MS = 5;

/** A UDP channel that reports dropped datagrams every CHECK_INTERVAL_MS. */
export class ChannelSource {
  /** The number of datagrams that the kernel or the receive ring dropped. */
  droppedCount = 0;
  readonly #timer = setInterval(() => this.#reportLoss(), CHECK_INTERVAL_MS).unref();

  private constructor(readonly channel: Channel<EventDispatcher>) {
    channel.setLinger(true);
    channel.readIntervalMs = READ_INTERVAL_MS;
  }

  /** Attach to `channel.sink` before the next event loop iteration, or the first events are discarded. */
  static async open({ ip, port }: SocketAddress, flags: CommonFlags): Promise<ChannelSource> {
    return new ChannelSource(
      await Channel.open(
        defaultEngine,
        parseEndpoint({ ip, port, interface: flags.interface }),
        new EventDispatcher(defaultEngine),
      ),
    );
  }

  printAddress(): void {
    printStatus(`Listening on ${formatEndpoint(this.channel.ip, this.channel.port)}`);
  }

  /** Delivers the datagrams that have been received, then closes the socket. */
  async close(): Promise<void> {
    clearInterval(this.#timer);
    await this.channel.close();
    this.#reportLoss();
  }

  #reportLoss(): void {
    const { kernelDrops, ringOverflows } = this.channel.getCounts();
    const newDropCount = kernelDrops + ringOverflows - this.droppedCount;
    this.droppedCount += newDropCount;
    if (newDropCount > 0)
      reportError(`Dropped ${formatCount(newDropCount, 'datagram')} because the receive buffer was full`);
  }
}

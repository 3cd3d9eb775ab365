import { noop } from '../../common/deferred.js';
import { formatEndpoint } from '../../common/endpoint.js';
import { ArgumentError, ClosedError, LimitError } from '../../common/errors.js';
import { checkInteger } from '../../common/validation.js';
import type { Engine } from '../../engine/engine.js';
import type { Endpoint } from '../../engine/kernels/udp.js';
import { type BatchSink, Channel, type ChannelCounts, type SocketOptions } from './channel.js';

export interface ChannelOptions extends SocketOptions {
  /** The maximum number of UDP sockets that the router has open. Default 64. */
  maxChannels?: number;
}

/** One reader's reference to a shared channel. */
export interface ChannelLease<Sink extends BatchSink> {
  readonly channel: Channel<Sink>;
  /** Resolves when every received datagram has been pushed to the sink. The last release closes the socket. */
  release(): Promise<void>;
}

interface Entry<Sink extends BatchSink> {
  channel: Channel<Sink>;
  leaseCount: number;
  /** The leases whose reader needs each datagram without delay. */
  lowLatencyCount: number;
}

const getChannelKey = ({ ip, interface: name = '' }: Endpoint, port: number): string =>
  `${formatEndpoint(ip, port)}%${name}`;

export function addCounts<Key extends string>(sum: Record<Key, number>, counts: Record<NoInfer<Key>, number>): void {
  for (const key in sum) sum[key] += counts[key];
}

/** Reference-counted channels. The readers of one endpoint share a socket, with the buffer sizes of the first. */
export class ChannelTable<Sink extends BatchSink> {
  private readonly entries = new Map<string, Entry<Sink>>();
  private readonly closedCounts = { events: 0, malformed: 0, ringOverflows: 0, kernelDrops: 0, waiting: 0 };
  /** Sockets open and close sequentially, so that a port is unbound before it is bound again. */
  private lastChange: Promise<unknown> = Promise.resolve();
  private isClosed = false;

  constructor(
    private readonly engine: Engine,
    private readonly createSink: () => Sink,
  ) {}

  get channels(): Channel<Sink>[] {
    return Array.from(this.entries.values(), (entry) => entry.channel);
  }

  /** Sums the counters of open and closed channels. */
  getTotals(): ChannelCounts {
    const sum = { ...this.closedCounts };
    for (const channel of this.channels) addCounts(sum, channel.getCounts());
    return sum;
  }

  acquire(endpoint: Endpoint, options: ChannelOptions, isLowLatency: boolean): Promise<ChannelLease<Sink>> {
    return this.runExclusive(async () => {
      if (this.isClosed) throw new ClosedError('The router');
      const entry =
        this.entries.get(getChannelKey(endpoint, endpoint.port)) ?? (await this.openChannel(endpoint, options));
      const { channel } = entry;
      if (options.reusePort && !endpoint.multicast && !channel.reusesPort) {
        const address = formatEndpoint(channel.ip, channel.port);
        throw new ArgumentError(`reusePort cannot be set for ${address}: this router has already bound it without`);
      }
      const addLeases = (change: number): void => {
        entry.leaseCount += change;
        if (isLowLatency) entry.lowLatencyCount += change;
        channel.setLinger(entry.lowLatencyCount === 0);
      };
      addLeases(1);
      const removeLease = async (): Promise<void> => {
        addLeases(-1);
        if (entry.leaseCount > 0) return;
        await channel.close();
        addCounts(this.closedCounts, channel.getCounts());
        this.entries.delete(getChannelKey(endpoint, channel.port));
      };
      let released: Promise<void> | undefined;
      const release = (): Promise<void> => {
        released ??= this.runExclusive(removeLease).then(() => channel.waitForPending());
        return released;
      };
      return { channel, release };
    });
  }

  close(): Promise<unknown> {
    this.isClosed = true;
    return this.runExclusive(() => Promise.all(this.channels.map((channel) => channel.close())));
  }

  private runExclusive<T>(change: () => Promise<T>): Promise<T> {
    const result = this.lastChange.then(change);
    this.lastChange = result.catch(noop);
    return result;
  }

  private async openChannel(endpoint: Endpoint, options: ChannelOptions): Promise<Entry<Sink>> {
    const { maxChannels = 64 } = options;
    if (this.entries.size >= checkInteger('maxChannels', maxChannels, 1)) {
      const address = formatEndpoint(endpoint.ip, endpoint.port);
      const reason = `${this.entries.size} UDP channels are open, and the maximum is ${maxChannels}`;
      throw new LimitError('maxChannels', `Cannot open ${address}: ${reason}`);
    }
    const channel = await Channel.open(this.engine, endpoint, this.createSink(), options);
    const entry = { channel, leaseCount: 0, lowLatencyCount: 0 };
    this.entries.set(getChannelKey(endpoint, channel.port), entry);
    return entry;
  }
}

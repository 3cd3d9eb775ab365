// The UDP adapter: publishes JSON, or any format that a function decodes, from the engine's receive ring.

import { Channel } from '../../channels/udp/channel.js';
import { noop } from '../../common/deferred.js';
import { parseEndpoint } from '../../common/endpoint.js';
import { getAdapterHost } from '../../core/adapter-host.js';
import { DatagramSink } from './datagram-sink.js';
import { checkUdpOptions, type UdpOptions } from './options.js';
import { UDP_METRICS, type UdpStats } from './stats.js';

export interface UdpListener extends AsyncDisposable {
  readonly ip: string;
  /** The bound port, which the system assigns for `port: 0`. */
  readonly port: number;
  stats(): UdpStats;
  /** Publishes the datagrams that have been received, then closes. */
  close(): Promise<void>;
}

/** Publishes the messages of each datagram that arrives. `router.close()` closes the listener. */
export async function listenUdp(router: object, options: UdpOptions): Promise<UdpListener> {
  const host = getAdapterHost(router);
  checkUdpOptions(host, options);
  const endpoint = parseEndpoint(options);
  const sink = new DatagramSink(host, options);
  const channel = await Channel.open(host.engine, endpoint, sink, options).catch((error) => {
    sink.publisher.close();
    throw error;
  });
  const { ip, port, socketBufferBytes } = channel;
  sink.port = port;
  let detach: () => void = noop;
  const getStats = (): UdpStats => ({ ...channel.getCounts(), ...sink.publisher.getCounts(), socketBufferBytes });
  const close = async (): Promise<void> => {
    await channel.close();
    sink.publisher.close();
    detach();
  };
  try {
    detach = host.attach({ name: 'udp', metrics: UDP_METRICS, stats: getStats, close });
  } catch (error) {
    await close();
    throw error;
  }
  return { ip, port, stats: getStats, close, [Symbol.asyncDispose]: close };
}

import type { UdpListener } from '../../adapters/udp/index.js';
import { formatEndpoint } from '../../common/endpoint.js';
import type { Router, Stream } from '../../index.js';
import { printStatus } from '../status.js';
import type { ServeFlags } from './flags.js';
import type { UdpSetting } from './udp-flags.js';

/** Starts one source of `--udp`. Its own options override the flags. */
export async function startUdpSource(
  router: Router,
  setting: UdpSetting,
  flags: ServeFlags,
  streams: Map<string, Stream>,
): Promise<UdpListener> {
  const { stream: streamName = flags.udpStream, ...ownOptions } = setting;
  const { listenUdp } = await import('../../adapters/udp/index.js');
  const listener = await listenUdp(router, {
    interface: flags.interface,
    reusePort: flags.reusePort,
    prefix: flags.udpPrefix,
    topicField: flags.udpTopicField,
    stream: streamName === undefined ? undefined : streams.get(streamName),
    ...ownOptions,
  });
  printStatus(`Listening for JSON on udp://${formatEndpoint(listener.ip, listener.port)}`);
  return listener;
}

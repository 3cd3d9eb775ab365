export { ChannelError, MalformedDatagramError } from '../../channels/udp/errors.js';
export type { DatagramSender } from '../../channels/udp/sender-address.js';
export { listenUdp, type UdpListener } from './listener.js';
export type { DatagramDecoder, PublishDecoded, UdpOptions } from './options.js';
export type { UdpStats } from './stats.js';

import { isAsyncFunction, isGeneratorFunction } from 'node:util/types';
import { SOCKET_KEYS, type SocketOptions } from '../../channels/udp/channel.js';
import { checkDestination, DESTINATION_KEYS, type DestinationOptions } from '../../channels/udp/destination-options.js';
import type { DatagramSender } from '../../channels/udp/sender-address.js';
import { ENDPOINT_KEYS, type EndpointOptions } from '../../common/endpoint.js';
import { ArgumentError } from '../../common/errors.js';
import { checkInteger, checkKeys, checkName, createArgumentError } from '../../common/validation.js';
import type { AdapterHost } from '../../core/adapter-host.js';

/** Publishes one message of the datagram that is being decoded. It throws only if `decode` has returned. */
export type PublishDecoded = (topic: string, value: unknown) => void;

/** Decodes one datagram synchronously, or throws if it is malformed. `bytes` is a copy, which it may keep. */
export type DatagramDecoder = (bytes: Buffer, publish: PublishDecoded, sender: DatagramSender) => void;

export interface UdpOptions extends EndpointOptions, SocketOptions, DestinationOptions {
  /** With 0, the system assigns a port. */
  port: number;
  /** Default `'json'`. */
  decode?: 'json' | DatagramDecoder;
  /** For JSON, the topic: default `udp`. For a `decode` function, a prefix of its topics: default none. */
  prefix?: string;
  /** For JSON: the top-level field of each value that is appended to the topic. */
  topicField?: string;
}

export function checkUdpOptions(host: AdapterHost, options: UdpOptions): void {
  checkKeys('listenUdp', options, [...ENDPOINT_KEYS, ...SOCKET_KEYS, ...DESTINATION_KEYS, 'decode', 'topicField']);
  const { port, decode = 'json', prefix, topicField } = options;
  checkInteger('port', port, 0, 65_535);
  checkDestination(host, options);
  if (topicField !== undefined) checkName('topicField', topicField);
  if (decode === 'json') {
    if (prefix === '' && topicField === undefined) throw new ArgumentError('prefix may be empty only with topicField');
    return;
  }
  if (typeof decode !== 'function' || isAsyncFunction(decode) || isGeneratorFunction(decode)) {
    throw createArgumentError('decode', "'json' or a synchronous function", decode);
  }
  if (topicField !== undefined) throw new ArgumentError("topicField requires decode: 'json'");
}

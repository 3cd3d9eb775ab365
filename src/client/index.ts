// The gateway's client for browsers and Node. It imports nothing from outside this directory.

import { ReconnectingClient } from './client.js';
import { parseOptions } from './options.js';
import type { ChannelEvent, ChannelOptions, GatewayClient, TopicMessage, TopicOptions } from './types.js';

export { GatewayClientError, type GatewayClientErrorCode } from './errors.js';
export type * from './types.js';

/** Connects to the gateway at `url` immediately, and buffers its messages until they are iterated. */
export function connectGateway<Value = unknown, Item = TopicMessage<Value>>(
  url: string | URL,
  options: TopicOptions<Item>,
): GatewayClient<Item>;
export function connectGateway<Item = ChannelEvent>(
  url: string | URL,
  options: ChannelOptions<Item>,
): GatewayClient<Item>;
export function connectGateway(
  url: string | URL,
  options: TopicOptions<unknown> | ChannelOptions<unknown>,
): GatewayClient<unknown> {
  return new ReconnectingClient(parseOptions(url, options));
}

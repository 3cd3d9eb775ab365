import type { ListenerRecord, ListenerRegistry } from '../../channels/lwes/listener-registry.js';
import { formatEndpoint, parseEndpoint } from '../../common/endpoint.js';
import { ArgumentError } from '../../common/errors.js';
import type { GatewaySettings } from './options.js';
import type { TopicAllowlist } from './topic-allowlist.js';

interface ChannelAddress {
  ip: string;
  port: number;
}

/** The canonical text of `ip`, with an IPv4-mapped address as IPv4. */
const normalizeIp = (ip: string): string => parseEndpoint({ ip }).ip;

const isWildcard = (ip: string): boolean => ip === '0.0.0.0' || ip === '::';

/** Whether sockets on one port at these two addresses may receive the same datagram. */
const canOverlap = (a: string, b: string): boolean => a === b || isWildcard(a) || isWildcard(b);

/** Combines the channel rules with `expose`, so that a raw channel reveals nothing that the exposed topics do not. */
export class ChannelAccess {
  constructor(
    private readonly settings: GatewaySettings,
    private readonly allowlist: TopicAllowlist,
    private readonly registry: ListenerRegistry,
  ) {}

  /** Throws unless clients may read the channel now. The result changes when a listener starts or closes. */
  checkReadable({ ip, port }: ChannelAddress): void {
    this.settings.channelPolicy.checkAllowed(ip, port);
    if (!this.isProtected(ip, port)) return;
    const channel = formatEndpoint(ip, port);
    throw new ArgumentError(
      `ip and port name a listener's channel, ${channel}, which carries events that are not exposed; ` +
        `the server's --allow-channel ${channel} would allow it`,
    );
  }

  /** Whether the overview may show an open channel's address and event names. */
  isVisible({ ip, port }: ChannelAddress): boolean {
    const { hasExpose, channelPolicy: channels } = this.settings;
    if (!hasExpose || (channels.isAllowed(ip, port) && !this.isProtected(ip, port))) return true;
    const overlapping = this.findOverlappingChannels(ip, port);
    return overlapping.length > 0 && overlapping.every((listeners) => this.isFullyExposed(listeners));
  }

  private isProtected(ip: string, port: number): boolean {
    const { hasExpose, hasAllowChannels } = this.settings;
    if (!hasExpose || hasAllowChannels) return false;
    return this.findOverlappingChannels(ip, port).some((listeners) => !this.isFullyExposed(listeners));
  }

  private findOverlappingChannels(ip: string, port: number): ListenerRecord[][] {
    const address = normalizeIp(ip);
    return this.registry.getChannels(port).filter(([listener]) => canOverlap(listener.ip, address));
  }

  /** Whether one of a channel's `listeners` publishes all of its events on exposed topics. */
  private isFullyExposed(listeners: ListenerRecord[]): boolean {
    return listeners.some(({ hasFilters, prefix }) => !hasFilters && this.allowlist.coversPrefix(prefix));
  }
}

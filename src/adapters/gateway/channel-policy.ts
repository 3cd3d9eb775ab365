import { BlockList, isIP, isIPv6 } from 'node:net';
import { formatEndpoint } from '../../common/endpoint.js';
import { ArgumentError } from '../../common/errors.js';
import { describeValue } from '../../common/validation.js';

interface ChannelRule {
  addresses: BlockList;
  firstPort: number;
  lastPort: number;
}

const NAMED_RANGES = new Map([
  ['multicast', ['224.0.0.0/4', 'ff00::/8']],
  ['loopback', ['127.0.0.0/8', '::1']],
  ['*', ['0.0.0.0/0', '::/0']],
]);
const RULE_SYNTAX = /^(?:\[(?<v6>[^\]]+)\]|(?<other>[^:/]+))(?<bits>\/\d+)?(?::(?<first>\d+)(?:-(?<last>\d+))?)?$/;
const FIRST_UNPRIVILEGED_PORT = 1024;
const MAX_PORT = 65_535;

const getFamily = (ip: string): 'ipv4' | 'ipv6' => (isIPv6(ip) ? 'ipv6' : 'ipv4');

function parseRule(text: string): ChannelRule {
  const createRuleError = (): ArgumentError =>
    new ArgumentError(
      `${describeValue(text)} is not a channel rule (--allow-channel). The syntax is ADDRESS[/BITS][:PORT[-PORT]], such as ` +
        '10.0.0.5:9191, 239.1.0.0/16 or [ff15::1]:9000-9100; ADDRESS may also be multicast, loopback or *',
    );
  const { v6, other, bits = '', first, last = first } = RULE_SYNTAX.exec(text)?.groups ?? {};
  const range = (v6 ?? other ?? '') + bits;
  const addresses = new BlockList();
  for (const subnet of NAMED_RANGES.get(range) ?? [range]) {
    const width = subnet.includes(':') ? 128 : 32;
    const [ip, prefix = width] = subnet.split('/');
    if (!isIP(ip) || Number(prefix) > width) throw createRuleError();
    addresses.addSubnet(ip, Number(prefix), getFamily(ip));
  }
  const firstPort = Number(first ?? FIRST_UNPRIVILEGED_PORT);
  const lastPort = Number(last ?? MAX_PORT);
  if (firstPort < 1 || firstPort > lastPort || lastPort > MAX_PORT) throw createRuleError();
  return { addresses, firstPort, lastPort };
}

/** The UDP addresses and ports that a client may make the server bind or join. */
export class ChannelPolicy {
  private readonly rules: ChannelRule[];

  constructor(rules: readonly string[]) {
    this.rules = rules.map(parseRule);
  }

  isAllowed(ip: string, port: number): boolean {
    const matchesRule = (rule: ChannelRule): boolean =>
      port >= rule.firstPort && port <= rule.lastPort && rule.addresses.check(ip, getFamily(ip));
    return this.rules.some(matchesRule);
  }

  checkAllowed(ip: string, port: number): void {
    if (this.isAllowed(ip, port)) return;
    const channel = formatEndpoint(ip, port);
    throw new ArgumentError(
      `ip and port name a channel that is not allowed; the server's --allow-channel ${channel} would allow it`,
    );
  }
}

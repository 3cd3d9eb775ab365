import { isIP, type LookupFunction } from 'node:net';
import { promisify } from 'node:util';
import type { Endpoint } from './endpoint.js';

const REFRESH_INTERVAL_MS = 30_000;

export async function resolveHost(host: string, lookup: LookupFunction): Promise<string[]> {
  const resolved = isIP(host) ? host : await promisify(lookup)(host, { all: true });
  return typeof resolved === 'string' ? [resolved] : resolved.map(({ address }) => address);
}

/** The nodes in the `peers` option. */
export class Peers {
  private readonly namesByHost = new Map<string, string | undefined>();
  private readonly addresses = new Map<string, string[]>();
  private refreshed: Promise<unknown> | undefined = undefined;
  private lastRefreshTime = -Infinity;

  constructor(
    readonly endpoints: ReadonlyMap<string, Endpoint>,
    private readonly lookup: LookupFunction,
    private readonly onError: (error: unknown) => void,
  ) {
    for (const [name, { host }] of endpoints) this.namesByHost.set(host, this.namesByHost.has(host) ? undefined : name);
  }

  /** Maps a host to the name of the only peer with that host. Returns any other `node` unchanged. */
  getName(node: string): string {
    return this.endpoints.has(node) ? node : (this.namesByHost.get(node) ?? node);
  }

  /** Returns the peers that resolve to `address`. A host whose lookup fails keeps its previous addresses. */
  async findByAddress(address: string): Promise<string[]> {
    if (performance.now() - this.lastRefreshTime > REFRESH_INTERVAL_MS) {
      this.lastRefreshTime = performance.now();
      const resolving = Array.from(this.endpoints, ([name, { host }]) =>
        resolveHost(host, this.lookup).then((resolved) => this.addresses.set(name, resolved), this.onError),
      );
      this.refreshed = Promise.all(resolving);
    }
    await this.refreshed;
    return [...this.addresses].filter(([, resolved]) => resolved.includes(address)).map(([name]) => name);
  }
}

// The stream backends that keep their data across a restart.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { RouterOptions } from 'hotrail';
import { type Broker, startBroker } from '../../../bench/harness/brokers.ts';

export const BACKEND_NAMES = ['local', 'redis', 'nats'] as const;
export type BackendName = (typeof BACKEND_NAMES)[number];

export interface Backend {
  /** The broker's URL, or the store's directory. */
  readonly location: string;
  readonly broker?: Broker;
}

export async function startBackend(name: BackendName, parentDirectory: string): Promise<Backend> {
  const directory = join(parentDirectory, name);
  mkdirSync(directory);
  if (name === 'local') return { location: directory };
  // With `everysec`, Redis postpones writes during a slow fsync, so SIGKILL can lose confirmed appends.
  const redisConfig = `appendonly yes\nappendfsync always\ndir "${directory}"`;
  const broker = await startBroker(name, name === 'redis' ? redisConfig : `jetstream { store_dir: "${directory}" }`);
  return { location: broker.url, broker };
}

export async function createRouterOptions(location: string): Promise<RouterOptions> {
  if (location.startsWith('redis:')) return { transport: (await import('hotrail/redis')).redisTransport(location) };
  if (location.startsWith('nats:')) return { transport: (await import('hotrail/nats')).natsTransport(location) };
  return { store: location };
}

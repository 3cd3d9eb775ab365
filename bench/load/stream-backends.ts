import type { RouterOptions } from 'hotrail';
import { type Broker, startBroker } from '../harness/brokers.ts';
import { type DurableLog, openJetStreamLog, openRedisLog, openSqliteLog } from '../peers/stream-logs.ts';

interface Backend {
  peer: string;
  startBroker(directory: string): Promise<Broker> | undefined;
  /** `location` is the broker's URL, or else the directory. */
  openPeerLog(location: string): Promise<DurableLog>;
  getRouterOptions(location: string): Promise<RouterOptions>;
}

export type BackendName = 'local' | 'Redis' | 'JetStream';

export const BACKENDS: Record<BackendName, Backend> = {
  local: {
    peer: 'node:sqlite',
    startBroker: () => undefined,
    openPeerLog: openSqliteLog,
    getRouterOptions: async (store) => ({ store }),
  },
  Redis: {
    peer: 'ioredis',
    startBroker: (directory) => startBroker('redis', `appendonly yes\ndir "${directory}"`),
    openPeerLog: openRedisLog,
    getRouterOptions: async (url) => ({ transport: (await import('hotrail/redis')).redisTransport(url) }),
  },
  JetStream: {
    peer: 'nats.js',
    startBroker: (directory) => startBroker('nats', `jetstream { store_dir: "${directory}" }`),
    openPeerLog: openJetStreamLog,
    getRouterOptions: async (url) => ({ transport: (await import('hotrail/nats')).natsTransport(url) }),
  },
};

import { randomUUID } from 'node:crypto';
import { natsTransport } from 'hotrail/nats';
import { onTestFinished } from 'vitest';
import { createTemporaryDirectory } from '../support/directory.js';

/** Returns server configuration that enables JetStream in a directory that lasts for one test. */
export const createJetStreamConfig = (settings = '') =>
  `jetstream { store_dir: "${createTemporaryDirectory()}"\n${settings} }`;

/** Returns the stream storage of a transport that closes with its test. */
export function connectStorage(source, options = {}) {
  const transport: any = natsTransport(source, options);
  transport.setMessageHandler(async () => {});
  onTestFinished(() => transport.close());
  return transport.openStreams();
}

export const openLog = async (storage, changes = {}, name = 'events') =>
  (await storage).open(name, { id: randomUUID(), partitionCount: 2, maxBytes: 8 << 20, metadata: '', ...changes });

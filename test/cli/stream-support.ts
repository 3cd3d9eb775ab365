import { randomUUID } from 'node:crypto';
import { createRouter } from 'hotrail';
import { natsTransport } from 'hotrail/nats';
import { redisTransport } from 'hotrail/redis';
import { describe } from 'vitest';
import { hasBroker } from '../../bench/harness/brokers.ts';
import { describeBroker } from '../cluster/support.js';
import { createJetStreamConfig } from '../streams/jetstream-support.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { startServer } from '../transports/nats-support.js';
import { parseJsonLines, startCli } from './command.js';

/** Returns functions that run commands, and programs, on one store or broker. */
function createLocation(flags: string[], createOptions) {
  const start = (command: string, options = {}) => startCli([...command.split(' '), ...flags], options);
  return {
    flags,
    start,
    async run(command: string, input = '') {
      const { child, exited } = start(command);
      child.stdin.end(input);
      const result = await exited;
      return { ...result, lines: parseJsonLines(result.stdout) };
    },
    async useRouter(work) {
      const router = createRouter({ ...createOptions(), onError: () => {} });
      try {
        return await work(router);
      } finally {
        await router.close();
      }
    },
  };
}

export function createStoreLocation() {
  const store = createTemporaryDirectory();
  return createLocation(['--store', store], () => ({ store }));
}

/** Calls `define` with a function that creates an empty location on Redis. */
export function describeRedisLocation(define) {
  describeBroker('redis', 'Redis', (getBroker) =>
    define(() => {
      const [{ url }, prefix] = [getBroker(), `${randomUUID()}:`];
      return createLocation(['-t', url, '--prefix', prefix], () => ({ transport: redisTransport(url, { prefix }) }));
    }),
  );
}

/** The same for JetStream. */
export function describeJetStreamLocation(define) {
  describe.skipIf(!hasBroker('nats'))('JetStream', () =>
    define(async () => {
      const { url } = await startServer(createJetStreamConfig());
      return createLocation(['-t', url], () => ({ transport: natsTransport(url) }));
    }),
  );
}

/** Consumes the stored messages of `stream` in the group `sink`, and moves each to the stream `dead`. */
export async function failMessages(router, stream, follow = false) {
  const options = { group: 'sink', follow, retry: { attempts: 1 }, deadLetter: await router.openStream('dead') };
  const subscription = stream.subscribe('*', () => Promise.reject(new Error('Sink unavailable')), options);
  await (follow ? subscription.ready : subscription.closed);
}

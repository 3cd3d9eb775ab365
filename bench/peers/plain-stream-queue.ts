// Baseline requests with redelivery, built on ioredis: a stream with a consumer group.
import { randomUUID } from 'node:crypto';
import { Redis } from 'ioredis';

type Handler = (value: unknown) => unknown;
type Entry = [id: string, fields: [name: string, text: string]];

const [STREAM, GROUP] = ['stock', 'workers'];
const BATCH_SIZE = 1024;
const LEASE_MS = 5000;

async function runConsumer(redis: Redis, name: string, handler: Handler): Promise<never> {
  const reader = redis.duplicate({ enableAutoPipelining: false });
  const run = (entries: Entry[]) => {
    if (entries.length === 0) return;
    for (const [, [, text]] of entries) {
      const { id, replyTo, value } = JSON.parse(text);
      void redis.publish(replyTo, JSON.stringify({ id, value: handler(value) }));
    }
    const ids = entries.map(([id]) => id);
    void redis.xack(STREAM, GROUP, ...ids);
    void redis.xdel(STREAM, ...ids);
  };
  setInterval(async () => run((await redis.xautoclaim(STREAM, GROUP, name, LEASE_MS, 0))[1] as Entry[]), LEASE_MS);
  for (;;) {
    const read = await reader.xreadgroup('GROUP', GROUP, name, 'COUNT', BATCH_SIZE, 'BLOCK', 0, 'STREAMS', STREAM, '>');
    run((read as [stream: string, entries: Entry[]][])[0][1]);
  }
}

export async function createStreamQueue(url: string, timeout: number) {
  const name = randomUUID();
  const redis = new Redis(url, { enableAutoPipelining: true });
  const inbox = new Redis(url);
  const calls = new Map<number, { resolve: (value: unknown) => void; timer: NodeJS.Timeout }>();
  let lastId = 0;
  inbox.on('message', (_, text) => {
    const { id, value } = JSON.parse(text);
    const call = calls.get(id);
    calls.delete(id);
    clearTimeout(call?.timer);
    call?.resolve(value);
  });
  await inbox.subscribe(name);
  return {
    async handleWithRedelivery(handler: Handler) {
      await redis.xgroup('CREATE', STREAM, GROUP, 0, 'MKSTREAM');
      void runConsumer(redis, name, handler);
    },
    request: (value: unknown) =>
      new Promise((resolve, reject) => {
        const id = ++lastId;
        calls.set(id, {
          resolve,
          timer: setTimeout(() => reject(new Error(`No reply within ${timeout} ms`)), timeout),
        });
        redis.xadd(STREAM, '*', 'request', JSON.stringify({ id, replyTo: name, value })).catch(reject);
      }),
  };
}

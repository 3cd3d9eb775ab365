// Durable logs as an experienced programmer would write them on each client library, with one entry per event.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { decodePlain } from './plain-decoder.ts';

export const BATCH_SIZE = 1000;

export type Attributes = Record<string, unknown>;

export interface DurableLog {
  /** Resolves when all `values` are confirmed. A Buffer is an LWES datagram. */
  append(values: (Attributes | Buffer)[]): Promise<unknown>;
  /** Passes the `id` and `url` of `count` events to `onEvent`, and resolves when all are acknowledged. */
  consume(count: number, onEvent: (id: number, url: string) => void): Promise<void>;
  close(): unknown;
}

function readEvent(stored: string | Uint8Array, onEvent: (id: number, url: string) => void): void {
  const attributes =
    typeof stored === 'string'
      ? JSON.parse(stored)
      : decodePlain(Buffer.from(stored.buffer, stored.byteOffset, stored.length)).attrs;
  onEvent(attributes.id, attributes.url);
}

export async function openSqliteLog(directory: string): Promise<DurableLog> {
  const { DatabaseSync } = await import('node:sqlite');
  const database = new DatabaseSync(join(directory, 'log.db'));
  database.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
    CREATE TABLE events (id INTEGER PRIMARY KEY, body); CREATE TABLE offsets (id); INSERT INTO offsets VALUES (0)`);
  const insert = database.prepare('INSERT INTO events (body) VALUES (?)');
  const select = database.prepare(`SELECT id, body FROM events WHERE id > ? ORDER BY id LIMIT ${BATCH_SIZE}`);
  const commit = database.prepare('UPDATE offsets SET id = ?');
  select.setReturnArrays(true);
  let lastId = 0;
  return {
    async append(values) {
      database.exec('BEGIN');
      for (const value of values) insert.run(Buffer.isBuffer(value) ? value : JSON.stringify(value));
      database.exec('COMMIT');
    },
    async consume(count, onEvent) {
      for (const endId = lastId + count; lastId < endId;) {
        const rows = select.all(lastId) as unknown as [number, string | Uint8Array][];
        for (const [id, body] of rows) {
          readEvent(body, onEvent);
          lastId = id;
        }
        if (rows.length > 0) commit.run(lastId);
        else await sleep(1);
      }
    },
    close: () => database.close(),
  };
}

export async function openRedisLog(url: string): Promise<DurableLog> {
  const { Redis } = await import('ioredis');
  const [producer, consumer] = [new Redis(url), new Redis(url)];
  await producer.xgroup('CREATE', 'events', 'sink', '0', 'MKSTREAM');
  return {
    append(values) {
      const pipeline = producer.pipeline();
      for (const value of values) pipeline.xadd('events', '*', 'body', JSON.stringify(value));
      return pipeline.exec();
    },
    async consume(count, onEvent) {
      for (let remainingCount = count; remainingCount > 0;) {
        const reply = await consumer.xreadgroup(
          'GROUP',
          'sink',
          'a',
          'COUNT',
          BATCH_SIZE,
          'BLOCK',
          0,
          'STREAMS',
          'events',
          '>',
        );
        const [[, entries]] = reply as [string, [string, string[]][]][];
        for (const [, fields] of entries) readEvent(fields[1], onEvent);
        await consumer.xack('events', 'sink', ...entries.map(([id]) => id));
        remainingCount -= entries.length;
      }
    },
    close: () => Promise.all([producer.quit(), consumer.quit()]),
  };
}

export async function openBullMqLog(url: string): Promise<DurableLog> {
  const { Queue, Worker } = await import('bullmq');
  const connection = { host: '127.0.0.1', port: Number(new URL(url).port) };
  const queue = new Queue('events', { connection, defaultJobOptions: { removeOnComplete: true } });
  return {
    append: (values) => queue.addBulk(values.map((data) => ({ name: 'event', data }))),
    async consume(count, onEvent) {
      const worker = new Worker('events', async ({ data }) => onEvent(data.id, data.url), {
        connection,
        concurrency: BATCH_SIZE,
      });
      let remainingCount = count;
      await new Promise<void>((resolve) => worker.on('completed', () => --remainingCount === 0 && resolve()));
      await worker.close();
    },
    close: () => queue.close(),
  };
}

export async function openJetStreamLog(url: string): Promise<DurableLog> {
  const { AckPolicy, jetstream, jetstreamManager } = await import('@nats-io/jetstream');
  const connection = await (await import('@nats-io/transport-node')).connect({ servers: url });
  const [client, manager] = [jetstream(connection), await jetstreamManager(connection)];
  await manager.streams.add({ name: 'events', subjects: ['events'] });
  await manager.consumers.add('events', { durable_name: 'sink', ack_policy: AckPolicy.All, max_ack_pending: -1 });
  const consumer = await client.consumers.get('events', 'sink');
  return {
    append: (values) => Promise.all(values.map((value) => client.publish('events', JSON.stringify(value)))),
    async consume(count, onEvent) {
      let remainingCount = count;
      for await (const message of await consumer.consume({ max_messages: BATCH_SIZE })) {
        readEvent(message.string(), onEvent);
        if (--remainingCount === 0) return void (await message.ackAck());
        if (remainingCount % BATCH_SIZE === 0) message.ack();
      }
    },
    close: () => connection.close(),
  };
}

// One replica of an ingestion service. It accepts JSON over HTTP and LWES over UDP, appends both to a stream on Redis or
// NATS, and writes the stream to SQLite in batches. Start it several times; the replicas share the port and the work.
//
//   node replicated-service.ts --transport redis://127.0.0.1 --monitoring-port 9464
//   node replicated-service.ts --transport redis://127.0.0.1 --monitoring-port 9465
//   curl -d '{"eventId": "1", "user": "ann"}' http://127.0.0.1:8080/events/ad.click
import { DatabaseSync } from 'node:sqlite';
import { parseArgs } from 'node:util';
import { createRouter, EventView, lwes, type StreamMessage } from 'hotrail';
import { listenHttp } from 'hotrail/http';
import { startMonitoring } from 'hotrail/monitoring';
import { natsTransport } from 'hotrail/nats';
import { redisTransport } from 'hotrail/redis';

const SQLITE_CONSTRAINT_NOTNULL = 1299;
const CLOSE_TIMEOUT_MS = 25_000;

const { values: flags } = parseArgs({
  options: {
    transport: { type: 'string', default: 'redis://127.0.0.1' },
    database: { type: 'string', default: 'events.db' },
    port: { type: 'string', default: '8080' },
    'monitoring-port': { type: 'string', default: '9464' },
  },
});

// SQLite waits for a lock synchronously, so `timeout` must stay well below the member's lease of 6 s.
const database = new DatabaseSync(flags.database, { timeout: 2000 });
database.exec('CREATE TABLE IF NOT EXISTS events (id TEXT PRIMARY KEY, topic TEXT, user TEXT NOT NULL, body TEXT)');
const insertEvent = database.prepare('INSERT INTO events VALUES (?, ?, ?, ?) ON CONFLICT (id) DO NOTHING');

const createTransport = flags.transport.startsWith('redis') ? redisTransport : natsTransport;
const router = createRouter({ transport: createTransport(flags.transport) });
const events = await router.openStream('events', { key: 'user' });
const deadLetters = await router.openStream('events-failed');

/** JSON.stringify throws on a bigint, which is the type of LWES 64-bit integers and of JSON integers beyond 2^53. */
const replaceBigInt = (_key: string, value: unknown): unknown => (typeof value === 'bigint' ? String(value) : value);

const getString = (value: unknown): string | null => (typeof value === 'string' ? value : null);

function insertMessage({ id, topic, value }: StreamMessage): void {
  const fields = (value instanceof EventView ? value.toObject().attrs : value) as Record<string, unknown> | null;
  // `id` is the same on each redelivery. Only the sender's `eventId` also identifies a request that the sender repeats.
  const rowId = getString(fields?.eventId) ?? id;
  insertEvent.run(rowId, topic, getString(fields?.user), JSON.stringify(fields, replaceBigInt));
}

/** `hotrail stream redrive` appends the message to the stream that the header `hotrail-stream` names. */
function publishDeadLetter({ topic, value, timestamp, type, headers }: StreamMessage, error: Error): void {
  const origin = { 'hotrail-stream': events.name, 'hotrail-error': error.message };
  deadLetters.publish(topic, value, { timestamp, type, headers: { ...headers, ...origin } });
}

const isInvalidRow = (error: unknown): error is Error =>
  Error.isError(error) && 'errcode' in error && error.errcode === SQLITE_CONSTRAINT_NOTNULL;

/** An invalid row becomes a dead letter. Any other error is an outage, so the batch is retried without limit. */
function insertBatch(messages: StreamMessage[]): void {
  const rejections = new Map<StreamMessage, Error>();
  database.exec('BEGIN IMMEDIATE');
  try {
    for (const message of messages) {
      try {
        insertMessage(message);
      } catch (error) {
        if (!isInvalidRow(error)) throw error;
        rejections.set(message, error);
      }
    }
    database.exec('COMMIT');
  } finally {
    if (database.isTransaction) database.exec('ROLLBACK');
  }
  // The batch is acknowledged only after these appends are durable.
  for (const [message, error] of rejections) publishDeadLetter(message, error);
}

const writer = events.subscribe('*', insertBatch, {
  group: 'sqlite',
  name: 'sqlite',
  batch: { size: 500 },
  retry: { maxDelay: 5000 },
});
// A replica whose subscription has ended would accept events and store none, so it exits for its supervisor to restart it.
writer.closed.catch(() => {
  process.exitCode = 1;
  return closeService();
});

async function closeService(): Promise<void> {
  try {
    await router.close({ timeout: CLOSE_TIMEOUT_MS });
  } catch (error) {
    console.error('router.close() left unfinished work:', error);
    process.exitCode = 1;
  }
}
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, closeService);

const listenOptions = { port: Number(flags.port), stream: events, reusePort: true };
const http = await listenHttp(router, listenOptions);
await lwes.listen(router, { ...listenOptions, port: http.port });
// This starts last, so /healthz succeeds only after both listeners are open.
const monitoring = await startMonitoring(router, { port: Number(flags['monitoring-port']) });
console.log(JSON.stringify({ port: http.port, eventsUrl: http.url, monitoringUrl: monitoring.url }));

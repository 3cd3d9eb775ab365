// Page views come in as JSON Lines, threads enrich them, and SQLite stores them in batches. Kill the process at any
// point and start it again: every page view that it confirmed ends up in the table exactly once.
//
//   echo '{"user":"ann","url":"https://example.com/shop"}' | node durable-pipeline.ts ./data
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { DatabaseSync } from 'node:sqlite';
import { setTimeout } from 'node:timers/promises';
import { createRouter, type Stream, type StreamMessage } from 'hotrail';
import type { PageView, Visit } from './durable-pipeline-worker.ts';

const directory = process.argv[2] ?? './data';
const router = createRouter({ store: directory });
const views = await router.openStream<{ view: PageView }>('views', { key: 'user' });
const visits = await router.openStream<{ visit: Visit }>('visits', { key: 'visitor' });
const deadLetter = await router.openStream('views-failed');

// Enrich on threads, in order per user. A malformed page view moves to the dead-letter stream.
const enricher = views.subscribe('view', {
  group: 'enrich',
  worker: new URL('./durable-pipeline-worker.ts', import.meta.url),
  threads: 2,
  data: { secret: 'change me' },
  retry: { attempts: 3 },
  deadLetter,
});

// Store one batch per transaction. Delivery is at least once, so the primary key discards the repeats.
const database = new DatabaseSync(join(directory, 'visits.db'), { timeout: 1000 });
database.exec('CREATE TABLE IF NOT EXISTS visits (event_id TEXT PRIMARY KEY, visitor TEXT, path TEXT)');
const insertVisit = database.prepare('INSERT INTO visits VALUES (:eventId, :visitor, :path) ON CONFLICT DO NOTHING');

function insertBatch(messages: StreamMessage<Visit>[]): void {
  database.exec('BEGIN');
  try {
    for (const { value } of messages) insertVisit.run({ ...value });
    database.exec('COMMIT');
  } finally {
    if (database.isTransaction) database.exec('ROLLBACK');
  }
}

// Without `retry.attempts`, a batch is retried for as long as the database fails.
const writer = visits.subscribe('visit', insertBatch, { group: 'sqlite', batch: { size: 500 } });
await Promise.all([enricher.ready, writer.ready]);

// Confirm only what has been flushed. A service would acknowledge to its client here.
let viewCount = 0;
async function confirmViews(): Promise<void> {
  await views.flush();
  console.log(`confirmed ${viewCount}`);
}
for await (const line of createInterface({ input: process.stdin })) {
  const hasCapacity = views.publish('view', JSON.parse(line));
  if (++viewCount % 1000 === 0 || !hasCapacity) await confirmViews();
}
await confirmViews();

// This program finishes its backlog before it exits. A service just closes the router, and resumes at its next start.
async function waitForGroup(stream: Pick<Stream, 'getInfo'>, group: string): Promise<void> {
  while ((await stream.getInfo()).groups[group].lag > 0) await setTimeout(50);
}
await waitForGroup(views, 'enrich');
await waitForGroup(visits, 'sqlite');
await router.close();
database.close();

// One process of the fault test: a producer and a group member. Arguments: node number, location, journal path.
import { openSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { createRouter, type StreamMessage } from 'hotrail';
import { createRouterOptions } from './backend.ts';
import { type Command, KEY_COUNT, type NodeEvent, type Payload, SINK_ERROR_CODE } from './protocol.ts';

const PUBLISH_INTERVAL_MS = 100;
const MESSAGES_PER_INTERVAL = 6;
const SINK_LATENCY_MS = 5;
const SINK_FAILURE_COUNT = 10;
/** Exceeds the lease of 6,000 ms by more than one heartbeat. */
const LONG_CALL_MS = 7500;

const [node, location, journalPath] = [Number(process.argv[2]), process.argv[3], process.argv[4]];
const journal = openSync(journalPath, 'a');
let publishedCount = 0;
let nextCallHook: (() => Promise<void>) | undefined;

function writeEvent(event: NodeEvent): void {
  writeSync(journal, `${JSON.stringify({ ...event, node, time: Date.now() })}\n`);
}

function reportError(error: unknown): void {
  const { code = 'UNKNOWN', message } = error as NodeJS.ErrnoException;
  writeEvent({ type: 'error', code, message });
}

async function writeToSink(messages: readonly StreamMessage[]): Promise<void> {
  const hook = nextCallHook;
  nextCallHook = undefined;
  await hook?.();
  for (const { id, partition, value } of messages)
    writeEvent({ type: 'handled', id, partition, ...(value as Payload) });
  // A fault during this delay leaves messages that are handled but not acknowledged.
  await sleep(SINK_LATENCY_MS);
}

/** Makes the next handler call run `action` first, and resolves when `action` has ended. */
function interceptNextCall(action: () => Promise<void>): Promise<void> {
  return new Promise((resolve) => {
    nextCallHook = () => action().finally(resolve);
  });
}

async function publishMessages(): Promise<void> {
  for (let index = 0; index < MESSAGES_PER_INTERVAL; index++) {
    const sequence = publishedCount++;
    stream.publish('event', { producer: node, sequence, key: sequence % KEY_COUNT, publishTime: Date.now() });
  }
  const count = publishedCount;
  await stream.flush().then(() => writeEvent({ type: 'confirmed', count }), reportError);
}

process.on('disconnect', () => process.exit());
const router = createRouter({ ...(await createRouterOptions(location)), onError: reportError });
const stream = await router.openStream('events', { key: 'key', partitions: 8 });
const options = { group: 'sink', concurrency: 4, retry: { minDelay: 10, maxDelay: 100 } };
const subscription =
  node % 2 === 0
    ? stream.subscribe('*', (message) => writeToSink([message]), options)
    : stream.subscribe('*', writeToSink, { ...options, batch: { size: 16, maxWait: 20 } });
await subscription.ready;
const timer = setInterval(publishMessages, PUBLISH_INTERVAL_MS);

const COMMANDS: Record<Command, () => Promise<unknown>> = {
  // The caller polls, so an outage is not an error.
  getInfo: () => stream.getInfo().catch(() => undefined),
  async failSink() {
    const error = Object.assign(new Error('Injected sink failure'), { code: SINK_ERROR_CODE });
    for (let count = 0; count < SINK_FAILURE_COUNT; count++) await interceptNextCall(() => Promise.reject(error));
  },
  runLongCall: () => interceptNextCall(() => sleep(LONG_CALL_MS)),
  stopProducing() {
    clearInterval(timer);
    return publishMessages();
  },
  async close() {
    clearInterval(timer);
    await router.close();
    writeEvent({ type: 'confirmed', count: publishedCount });
  },
};

process.on('message', async (command: Command) => process.send?.({ result: await COMMANDS[command]() }));
process.send?.({});

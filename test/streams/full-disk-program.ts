// Fills the small disk of the store in argv[2], drains the stream, appends again, and prints the outcome.
import { setTimeout as sleep } from 'node:timers/promises';
import { createRouter } from 'hotrail';

const router = createRouter({ store: process.argv[2], onError() {} });
const stream = await router.openStream('events', { partitions: 1 });
const padding = 'x'.repeat(50_000);
const indexes: number[] = [];
let acceptedCount = 0;

async function appendEvent() {
  stream.publish('event', { index: acceptedCount, padding });
  acceptedCount++;
  await stream.flush();
}

const getErrorCode = (promise) => promise.catch(({ code }) => code);
let flushCode;
while (flushCode === undefined) flushCode = await getErrorCode(appendEvent());
const publishCode = await getErrorCode(appendEvent());

stream.subscribe('*', ({ value }) => void indexes.push(value.index), { group: 'main' });
while (indexes.length < acceptedCount) await sleep(10);
await appendEvent();
while (indexes.length < acceptedCount) await sleep(10);
await router.close();
console.log(JSON.stringify({ flushCode, publishCode, acceptedCount, indexes }));

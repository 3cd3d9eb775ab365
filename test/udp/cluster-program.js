// A node:cluster primary that sends numbered datagrams to a shared port while it replaces each worker. Every worker
// appends to a store of its own. Prints the number sent, and each worker's store and final counters.
import cluster from 'node:cluster';
import { once } from 'node:events';
import { createRouter, lwes } from 'hotrail';
import { listenUdp } from 'hotrail/udp';

const WORKER_COUNT = 2;
/** The kernel assigns each sending socket to one worker. */
const SENDER_COUNT = 48;
const MAX_DATAGRAMS = 400_000;
const [format, directory] = process.argv.slice(2);

async function runWorker() {
  const store = `${directory}/${cluster.worker.id}`;
  const router = createRouter({ store });
  const stream = await router.openStream('events');
  const listen = format === 'json' ? listenUdp : lwes.listen;
  const listener = await listen(router, { port: Number(process.env.SHARED_PORT), stream, reusePort: true });
  process.once('SIGTERM', async () => {
    await router.close();
    process.send({ store, ...listener.stats() }, () => cluster.worker.disconnect());
  });
  process.send(listener.port);
}

async function runPrimary() {
  let port = 0;
  const workers = [];
  async function startWorker() {
    const worker = cluster.fork({ SHARED_PORT: port });
    [port] = await once(worker, 'message');
    workers.push(worker);
  }
  for (let index = 0; index < WORKER_COUNT; index++) await startWorker();
  const senders = await Promise.all(Array.from({ length: SENDER_COUNT }, () => lwes.createEmitter({ port })));
  const encode = (id) => (format === 'json' ? Buffer.from(JSON.stringify({ id })) : lwes.encode('Event', { id }));
  let sentCount = 0;
  async function sendRound() {
    for (const sender of senders) sender.send(encode(sentCount++));
    await Promise.all(senders.map((sender) => sender.flush()));
  }

  const results = [];
  async function stopWorker(isUnderLoad) {
    const worker = workers.shift();
    const resultCount = results.length;
    const stopped = once(worker, 'message').then(([result]) => results.push(result));
    worker.process.kill('SIGTERM');
    while (isUnderLoad && results.length === resultCount && sentCount < MAX_DATAGRAMS) await sendRound();
    await stopped;
  }
  for (let index = 0; index < WORKER_COUNT; index++) {
    await startWorker();
    await sendRound();
    await stopWorker(true);
  }
  await Promise.all(senders.map((sender) => sender.close()));
  while (workers.length > 0) await stopWorker(false);
  console.log(JSON.stringify({ sentCount, results }));
}

await (cluster.isPrimary ? runPrimary() : runWorker());

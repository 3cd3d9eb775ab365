import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { WebSocket } from 'ws';
import type { Comparison } from '../harness/comparison.ts';
import { startChild } from '../load/child.ts';
import { getDashboardPatterns, READINGS } from '../workloads/readings.ts';

/** Divides every dashboard's message count per round, so no partial batch remains. */
const BATCH_SIZE = 50;

/** A pong arrives after all data that the server sent before it. */
const waitForPongs = (clients: WebSocket[]) =>
  Promise.all(
    clients.map((client) => {
      client.ping();
      return once(client, 'pong');
    }),
  );

async function connect(url: string, index: number): Promise<WebSocket> {
  const client = new WebSocket(url, { skipUTF8Validation: true });
  await once(client, 'open');
  client.send(JSON.stringify({ subscribe: getDashboardPatterns(index), batchSize: BATCH_SIZE }));
  return client;
}

/** Collects a client's messages, without timestamps, until the returned function is called. */
function record(client: WebSocket): () => unknown[] {
  const messages: unknown[] = [];
  client.on('message', (text) => {
    for (const message of JSON.parse(String(text)).data) messages.push([message.topic, message.value]);
  });
  return () => {
    client.removeAllListeners('message');
    return messages;
  };
}

const createComparison = (count: number, rounds: number): Comparison => ({
  title: `Gateway, router topics to ${count === 1 ? '1 client' : `${count} clients`}`,
  extended: true,
  peers: ['mqemitter and ws'],
  metrics: [{ name: 'cpu', unit: 'µs CPU/publish' }],
  async measure({ contender }) {
    const script = new URL('../load/topic-server-process.ts', import.meta.url);
    const server = await startChild<number, { cpuMicros: number }>(script, [contender, String(count)]);
    const url = server.readyMessage as string;
    const clients = await Promise.all(Array.from({ length: count }, (_, index) => connect(url, index)));
    const publish = async (times: number) => {
      for (let round = 0; round < times; round++) await server.request(1);
      await waitForPongs(clients);
      return (await server.request(0)).cpuMicros;
    };
    await waitForPongs(clients);
    const recordings = clients.map(record);
    await publish(1);
    const samples = recordings.map((stop) => stop());
    const before = await publish(rounds / 2);
    const cpu = ((await publish(rounds)) - before) / (rounds * READINGS.length);
    for (const client of clients) client.terminate();
    server.close();
    const digest = createHash('sha256').update(JSON.stringify(samples)).digest('hex').slice(0, 16);
    return { metrics: { cpu }, result: `${samples.flat().length} messages, ${digest}` };
  },
});

export const comparisons = [createComparison(1, 600), createComparison(20, 240)];

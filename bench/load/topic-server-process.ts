// A gateway process that publishes sensor readings at its parent's request.
import { setImmediate } from 'node:timers/promises';
import { getCpuMicros } from '../harness/timing.ts';
import type { TopicServer } from '../peers/plain-topic-gateway.ts';
import { READINGS } from '../workloads/readings.ts';
import { serveParent } from './child.ts';

const MESSAGES_PER_TICK = 50;

async function start(contender: string, clientCount: number): Promise<TopicServer> {
  if (contender !== 'hotrail') {
    return (await import('../peers/plain-topic-gateway.ts')).startPlainTopicGateway(clientCount);
  }
  const [{ createRouter }, { startGateway }] = await Promise.all([import('hotrail'), import('hotrail/gateway')]);
  const router = createRouter();
  const { url } = await startGateway(router, { port: 0, expose: ['plant.*'] });
  return { url, publish: (topic, value) => router.publish(topic, value) };
}

const server = await start(process.argv[2], Number(process.argv[3]));

serveParent(server.url, async (rounds: number) => {
  for (let index = 0; index < rounds * READINGS.length; index++) {
    const { topic, value } = READINGS[index % READINGS.length];
    server.publish(topic, { ...value });
    if (index % MESSAGES_PER_TICK === MESSAGES_PER_TICK - 1) await setImmediate();
  }
  return { cpuMicros: getCpuMicros() };
});

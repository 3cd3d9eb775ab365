import { once } from 'node:events';
import { createServer } from 'node:net';
import { Aedes } from 'aedes';
import mqemitter from 'hotrail/mqemitter';
import { connectAsync } from 'mqtt';
import { expect, it, onTestFinished, vi } from 'vitest';

async function startBroker() {
  const mq = mqemitter({ concurrency: 100 });
  const broker = await Aedes.createBroker({ mq });
  const server = createServer(broker.handle).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(async () => {
    await new Promise((resolve) => broker.close(resolve));
    server.close();
    expect(mq.closed).toBe(true);
  });
  return async (options = {}) => {
    const client = await connectAsync({
      host: '127.0.0.1',
      port: server.address().port,
      reconnectPeriod: 0,
      ...options,
    });
    const received = [];
    client.on('message', (topic, payload) => received.push(`${topic} ${payload}`));
    onTestFinished(() => client.endAsync(true));
    return Object.assign(client, {
      expectMessages: (expected) => vi.waitFor(() => expect(received).toEqual(expected), { timeout: 20_000 }),
    });
  };
}

it.each([0, 1, 2])('routes by wildcard at QoS %i, in order, until a client unsubscribes', async (qos) => {
  const connect = await startBroker();
  const [publisher, ovens, all] = await Promise.all([connect(), connect(), connect()]);
  await ovens.subscribeAsync(['plant/+/oven', 'end'], { qos });
  await all.subscribeAsync('plant/#', { qos });
  const sent = ['plant/1/oven hot', 'plant/1/fan on', 'plant up', 'plant//oven cold', 'plant/工場/oven warm'];
  for (const line of sent) await publisher.publishAsync(...line.split(' '), { qos });
  await all.expectMessages(sent);
  await ovens.unsubscribeAsync('plant/+/oven');
  await publisher.publishAsync('plant/2/oven', 'late', { qos });
  await publisher.publishAsync('end', 'now', { qos });
  await ovens.expectMessages([sent[0], sent[3], sent[4], 'end now']);
});

it('serves retained messages and wills', async () => {
  const connect = await startBroker();
  const device = await connect({ will: { topic: 'device/1', payload: 'gone' } });
  await device.publishAsync('device/1', 'here', { retain: true, qos: 1 });
  const watcher = await connect();
  await watcher.subscribeAsync('device/+');
  await watcher.expectMessages(['device/1 here']);
  device.stream.destroy();
  await watcher.expectMessages(['device/1 here', 'device/1 gone']);
});

it('accepts the longest and deepest topics that the broker accepts', async () => {
  const connect = await startBroker();
  const client = await connect();
  const topics = ['x'.repeat(65_535), Array(100).fill('a').join('/'), '[not a terminal'];
  await client.subscribeAsync(topics);
  for (const topic of topics) await client.publishAsync(topic, 'ok', { qos: 1 });
  await client.expectMessages(topics.map((topic) => `${topic} ok`));
});

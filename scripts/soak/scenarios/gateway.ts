// WebSocket clients that stay connected, close, terminate, limit their rate or stop reading.
import assert from 'node:assert';
import { once } from 'node:events';
import { lwes } from 'hotrail';
import { type Gateway, startGateway } from 'hotrail/gateway';
import { WebSocket } from 'ws';
import { SequenceChecker, sum, waitUntil } from '../assertions.ts';
import { type Round, repeat, type Scenario } from '../round.ts';
import type { TestCluster } from '../test-cluster.ts';

const BATCH_SIZE = 10;
/** Sent until a stalled client's socket buffers and `maxClientBytes` are full. */
const LARGE_PAYLOAD = 'x'.repeat(131_072);

interface Item {
  value?: { number: number };
  attrs?: { number: number };
}

class Client {
  readonly sequence = new SequenceChecker('A gateway client');
  readonly socket: WebSocket;
  readonly closed: Promise<unknown>;

  constructor(gateway: Gateway, config: object, autoPong = true) {
    this.socket = new WebSocket(gateway.url, { autoPong });
    this.closed = once(this.socket, 'close');
    this.socket.on('open', () => this.socket.send(JSON.stringify({ batchSize: BATCH_SIZE, maxSecs: 1, ...config })));
    this.socket.on('message', (text) => {
      const items: Item[] = JSON.parse(String(text)).data;
      for (const { value, attrs } of items) this.sequence.add((value ?? attrs)?.number as number);
    });
  }

  /** Disconnects when `trigger` resolves, and returns the number of events received. */
  async disconnect(method: 'close' | 'terminate', trigger: Promise<void>): Promise<number> {
    await Promise.all([trigger, this.socket.readyState === WebSocket.CONNECTING && once(this.socket, 'open')]);
    this.socket.resume();
    this.socket[method]();
    await this.closed;
    return this.sequence.count;
  }
}

const waitForClientCount = (gateway: Gateway, count: number) =>
  waitUntil(
    () => gateway.stats().subscribed === count,
    () => `The gateway does not have ${count} clients: ${JSON.stringify(gateway.stats())}`,
  );

export async function startGatewayTopicScenario(cluster: TestCluster): Promise<Scenario> {
  const { hub } = cluster;
  const gateway = await startGateway(hub, { port: 0, expose: ['feed.*'], maxClientBytes: 1 << 20 });
  const config = { subscribe: ['feed.*'], replay: false };
  const permanent = new Client(gateway, config);
  let [sent, offered, transientReceived] = [0, 0, 0];

  function publish(bulk?: string): void {
    offered += gateway.stats().subscribed;
    hub.publish(bulk ? 'feed.bulk' : `feed.${sent % 50}`, { number: sent++, bulk }, { local: true });
  }

  return async (round) => {
    const [transient, sampler, stalled] = [{}, { maxRate: 100 }, {}].map(
      (overrides) => new Client(gateway, { ...config, ...overrides }),
    );
    await waitForClientCount(gateway, 4);
    stalled.socket.pause();
    const slowCloseCount = gateway.stats().closed.slow;
    const publishing = round.runEachTick(() => {
      publish(round.number % 3 === 2 && gateway.stats().closed.slow === slowCloseCount ? LARGE_PAYLOAD : undefined);
      repeat(BATCH_SIZE - 1, publish);
    });
    const disconnections = [transient, sampler].map((client) =>
      client.disconnect('close', round.waitForRandomTime(0.2, 0.8)),
    );
    transientReceived += sum(await Promise.all([...disconnections, stalled.disconnect('close', publishing)]));
    await waitForClientCount(gateway, 1);
    await cluster.waitForEqualSums('permanent topic client', () => [{ sent }, { arrived: permanent.sequence.count }]);
    await cluster.waitForEqualSums('topic clients', () => {
      const { skipped, dropped } = gateway.stats();
      return [
        { offered },
        { arrived: permanent.sequence.count + transientReceived, skipped, slow: dropped.slow, left: dropped.left },
      ];
    });
  };
}

export async function startGatewayChannelScenario(cluster: TestCluster): Promise<Scenario> {
  const gateway = await startGateway(cluster.hub, { port: 0 });
  // This listener shares the clients' UDP socket, so its counters show what the socket received.
  const channel = await lwes.listen(cluster.hub, { port: 0, prefix: 'channel' });
  const emitter = await lwes.createEmitter({ port: channel.port });
  cluster.cleanups.push(() => emitter.close());
  const config = { ip: channel.ip, port: channel.port, requests: { Search: ['number'] } };
  const permanent = new Client(gateway, config);
  await waitForClientCount(gateway, 1);
  let [sent, transientReceived] = [0, 0];

  async function runTransientClient(round: Round, method: 'close' | 'terminate'): Promise<void> {
    await round.waitForRandomTime(0, 0.4);
    const filters = [{ name: 'Search', attribute: 'number', value: `.*[^${round.random(10)}]` }];
    // A client that terminates sends no pongs, so everything sent to it counts as unconfirmed.
    const receivedCount = await new Client(gateway, { ...config, filters }, method === 'close').disconnect(
      method,
      round.waitForRandomTime(0.5, 1),
    );
    if (method === 'close') transientReceived += receivedCount;
  }

  return async (round) => {
    await Promise.all([
      round.runEachTick(() => repeat(4 * BATCH_SIZE, () => emitter.emit('Search', { number: sent++, term: 'rails' }))),
      runTransientClient(round, 'close'),
      runTransientClient(round, 'terminate'),
    ]);
    await waitForClientCount(gateway, 1);
    assert(gateway.stats().badConfigs === 0, 'The gateway rejected a config');
    await cluster.waitForEqualSums('permanent channel client', () => {
      const { ringOverflows, kernelDrops } = channel.stats();
      return [{ sent }, { arrived: permanent.sequence.count, ringOverflows, kernelDrops }];
    });
    await cluster.waitForEqualSums('channel clients', () => {
      const { sent, unconfirmed } = gateway.stats();
      return [{ sent }, { arrived: permanent.sequence.count + transientReceived, unconfirmed }];
    });
  };
}

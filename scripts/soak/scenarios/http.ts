// Posts valid, compressed, malformed and aborted requests to a source with a slow subscriber, and to one with a stream.
import assert from 'node:assert/strict';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { createRouter, type Message } from 'hotrail';
import { type HttpListener, listenHttp } from 'hotrail/http';
import { SequenceChecker, sum } from '../assertions.ts';
import type { Scenario } from '../round.ts';
import { getErrorCode, type TestCluster } from '../test-cluster.ts';

const VALUES_PER_REQUEST = 20;

/** Posts numbered values, one request at a time, and counts the outcomes. */
class Sender {
  requestCount = 0;
  acceptedCount = 0;
  readonly arrivals: SequenceChecker;
  private isSending = false;
  private readonly listener: HttpListener;

  constructor(name: string, listener: HttpListener) {
    this.arrivals = new SequenceChecker(name);
    this.listener = listener;
  }

  async post(): Promise<void> {
    if (this.isSending) return;
    this.isSending = true;
    const requestNumber = this.requestCount++;
    const isMalformed = requestNumber % 11 === 10;
    const lines = Array.from({ length: VALUES_PER_REQUEST }, (_, index) => `{"number":${this.acceptedCount + index}}`);
    const text = `${lines.join('\n')}${isMalformed ? '\n{"number":' : ''}`;
    const body = requestNumber % 3 === 0 ? gzipSync(text) : text;
    const response = await fetch(`${this.listener.url}/number`, { method: 'POST', body });
    const { accepted } = (await response.json()) as { accepted: number };
    assert([isMalformed ? 400 : 202, 503].includes(response.status), `A request received status ${response.status}`);
    this.acceptedCount += accepted;
    this.isSending = false;
  }

  /** Closes the connection partway through a body. */
  abortRequest(): void {
    this.requestCount++;
    const head = 'POST /events/number HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 100\r\n\r\n';
    connect(this.listener.port, '127.0.0.1').end(`${head}{"number":0}\n`).resume();
  }

  async verifyCounters(cluster: TestCluster, name: string): Promise<void> {
    await cluster.waitForEqualSums(`${name} requests`, () => {
      const { accepted, rejected, unconfirmed, aborted } = this.listener.stats();
      return [{ sent: this.requestCount }, { accepted, rejected: sum(rejected), unconfirmed, aborted }];
    });
    await cluster.waitForEqualSums(`${name} values`, () => [
      { accepted: this.isSending ? Number.NaN : this.acceptedCount },
      { arrived: this.arrivals.count },
    ]);
    assert.equal(this.listener.stats().bufferedBytes, 0);
  }
}

const getNumber = ({ value }: Message) => (value as { number: number }).number;

export async function startHttpScenario(cluster: TestCluster): Promise<Scenario> {
  const onError = (error: Error) => void (getErrorCode(error) === 'ERR_HTTP_REQUEST' || Promise.reject(error));
  // Its own router keeps these messages out of the hub's totals, and has no broker to restart.
  const router = createRouter({ store: `${cluster.directory}/http`, onError });
  cluster.cleanups.push(() => router.close());
  const stream = await router.openStream('http', { maxBytes: 1 << 20 });
  const live = new Sender('An HTTP subscriber', await listenHttp(router, { port: 0, prefix: 'live' }));
  const durable = new Sender('An HTTP stream', await listenHttp(router, { port: 0, prefix: 'durable', stream }));
  const handleSlowly = (message: Message) => {
    live.arrivals.add(getNumber(message));
    return sleep(1);
  };
  router.subscribe('live.*', handleSlowly, { maxQueued: VALUES_PER_REQUEST });
  stream.subscribe('*', (message) => durable.arrivals.add(getNumber(message)), { group: 'sink' });

  return async (round) => {
    await Promise.all([
      round.runEachTick(() => void Promise.all([live.post(), durable.post()])),
      round.waitForRandomTime(0, 0.8).then(() => durable.abortRequest()),
    ]);
    await live.verifyCounters(cluster, 'live HTTP');
    await durable.verifyCounters(cluster, 'durable HTTP');
  };
}

import { fork } from 'node:child_process';
import { on, once } from 'node:events';
import { createRequire } from 'node:module';
import { type AddressInfo, createServer } from 'node:net';
import type { Message, MQEmitter, MQEmitterOptions } from 'hotrail/mqemitter';
import type { Comparison } from '../harness/comparison.ts';
import { getCpuMicros, measureNanos } from '../harness/timing.ts';
import { createPatternWorkload, formatMqttTopic } from '../workloads/patterns.ts';

const MESSAGES_PER_PASS = 8192;
const MQTT_MESSAGES = 30_000;

const createEmitter = (contender: string, options?: MQEmitterOptions): MQEmitter =>
  createRequire(import.meta.url)(contender === 'hotrail' ? 'hotrail/mqemitter' : 'mqemitter')(options);

function createEmitComparison(subscriptions: number): Comparison {
  return {
    title: `mqemitter, emit, ${subscriptions.toLocaleString('en')} listeners`,
    extended: subscriptions > 100,
    peers: ['mqemitter'],
    metrics: [{ name: 'time', unit: 'ns' }],
    measure({ contender, quick }) {
      const { patterns, topics } = createPatternWorkload({
        patterns: subscriptions,
        segments: 6,
        topics: MESSAGES_PER_PASS,
      });
      const messages = topics.map((topic, payload) => ({ topic: formatMqttTopic(topic), payload }));
      const emitter = createEmitter(contender);
      // Depends on the order of the listeners too.
      let hash = 0;
      let finished = 0;
      for (const [number, pattern] of patterns.entries()) {
        emitter.on(formatMqttTopic(pattern), (message: Message, done) => {
          hash = (Math.imul(hash, 31) + number + message.payload) | 0;
          done();
        });
      }
      const count = () => finished++;
      const pass = () => {
        for (const message of messages) emitter.emit(message, count);
      };
      pass();
      const result = `${finished} finished, ${hash}`;
      return { result, metrics: { time: measureNanos(pass, MESSAGES_PER_PASS, quick) } };
    },
  };
}

function createBrokerComparison(subscriptions: number): Comparison {
  return {
    title: `aedes, broker CPU per message, ${subscriptions.toLocaleString('en')} subscriptions`,
    extended: true,
    peers: ['mqemitter'],
    metrics: [{ name: 'time', unit: 'CPU µs' }],
    async measure({ contender }) {
      const { Aedes } = await import('aedes');
      // The concurrency that aedes gives its own emitter.
      const broker = await Aedes.createBroker({ mq: createEmitter(contender, { concurrency: 100 }) });
      const server = createServer({ noDelay: true }, (socket) => broker.handle(socket)).listen(0, '127.0.0.1');
      await once(server, 'listening');
      const settings = [(server.address() as AddressInfo).port, subscriptions, MQTT_MESSAGES].map(String);
      const clients = fork(new URL('../workloads/mqtt-clients.ts', import.meta.url), settings);
      clients.on('exit', (code) => code && clients.emit('error', new Error('The MQTT clients failed')));
      const reports = on(clients, 'message');
      await reports.next();
      const before = getCpuMicros();
      const [deliveries] = (await reports.next()).value as [number];
      const time = (getCpuMicros() - before) / MQTT_MESSAGES;
      clients.kill();
      return { result: `${deliveries} deliveries`, metrics: { time } };
    },
  };
}

export const comparisons: Comparison[] = [
  createEmitComparison(100),
  createEmitComparison(10_000),
  createBrokerComparison(100),
  createBrokerComparison(10_000),
];

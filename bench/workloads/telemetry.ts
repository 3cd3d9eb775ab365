// Events unlike those of an advertising log: arrays of readings, and service logs with optional attributes.
import { createSeededRandom } from '../harness/random.ts';
import { EVENT_COUNT, type SampleEvent } from './events.ts';

type Random = (limit: number) => number;

const createList = <T>(length: number, make: () => T): T[] => Array.from({ length }, make);

function createReadingsEvent(random: Random, id: number): SampleEvent {
  const length = 20 + random(80);
  return {
    name: 'Turbine::Vibration',
    attrs: {
      id,
      url: `opc.tcp://plant-${random(12)}/turbine/${random(400)}`,
      amplitudes: createList(length, () => random(1_000_000) / 1024 + 1 / 4096),
      offsets: createList(length, () => random(100_000)),
      alarms: createList(length, () => random(50) === 0),
      labels: createList(1 + random(12), () => `bearing-${random(64)}`),
      status: random(4),
    },
  };
}

const LOG_KEYS = ['http.request', 'http.response', 'kubernetes.pod', 'db.statement', 'cloud.resource'].flatMap((area) =>
  ['name', 'duration_micros', 'correlation_identifier', 'size'].map((field) => `${area}.${field}`),
);

function createLogEvent(random: Random, id: number): SampleEvent {
  const attrs: SampleEvent['attrs'] = { id, url: `/api/v2/orders/${random(10_000_000)}` };
  for (const [index, key] of LOG_KEYS.entries()) {
    if (random(10) < 3) continue;
    attrs[key] = index % 2 ? random(2 ** 24) : random(2 ** 31).toString(36);
  }
  attrs.message = createList(1 + random(8) ** 2, () => `at handler (orders.js:${random(900)})`).join('\n');
  attrs.status = 200 + random(4) * 100;
  return { name: `Log::${['Debug', 'Info', 'Warning'][random(3)]}`, attrs };
}

function createSampleFactory(make: typeof createReadingsEvent): () => SampleEvent[] {
  return () => {
    const random = createSeededRandom(4840);
    return Array.from({ length: EVENT_COUNT }, (_, id) => make(random, id));
  };
}

export const TELEMETRY = [
  { title: 'arrays of readings', events: createSampleFactory(createReadingsEvent) },
  { title: 'logs with long, optional keys', events: createSampleFactory(createLogEvent) },
];

import { setImmediate } from 'node:timers/promises';
import type { RouterOptions } from 'hotrail';
import type { Comparison, Metric } from '../harness/comparison.ts';
import { createSeededRandom } from '../harness/random.ts';
import { measureNanos, measureNanosAsync } from '../harness/timing.ts';
import { createEmitter, EMITTER_PEERS, type Emitter } from '../peers/emitters.ts';
import { createPatternWorkload, formatTopic, type Segments } from '../workloads/patterns.ts';

const HOT_TOPICS = 1024;
/** Four times the capacity of the router's largest cache, so every lookup misses. */
const COLD_TOPICS = 2 ** 18;
const MESSAGES_PER_PASS = 8192;
const PUBLISHES_PER_CHURN = 16;

/** Even-numbered topics have a unique segment in a pattern's wildcard position; the others have one at a random level. */
function createColdTopics(patterns: Segments[], hot: Segments[]): string[] {
  const random = createSeededRandom(patterns.length);
  const wildcardPatterns = patterns.filter((pattern) => pattern.includes('?') || pattern.includes('*'));
  return Array.from({ length: COLD_TOPICS }, (_, number) => {
    const topic = hot[random(hot.length)];
    if (number % 2 === 1) return formatTopic(topic.with(random(topic.length), `id${number}`));
    const pattern = wildcardPatterns[random(wildcardPatterns.length)];
    return formatTopic(topic.map((_, level) => (/^[^?*]/.test(pattern[level] ?? '') ? pattern[level] : `id${number}`)));
  });
}

class Load {
  deliveries = 0;
  sum = 0;
  private published = 0;
  private churned = 0;
  private readonly patterns: string[];
  private readonly topics: string[];
  private readonly cancels: (() => void)[];
  private readonly emitter: Emitter;

  constructor(emitter: Emitter, subscriptions: number, cold: boolean) {
    this.emitter = emitter;
    const { patterns, topics } = createPatternWorkload({ patterns: subscriptions, segments: 6, topics: HOT_TOPICS });
    this.patterns = patterns.map(emitter.formatPattern);
    this.topics = cold ? createColdTopics(patterns, topics) : topics.map(formatTopic);
    this.cancels = patterns.map((_, number) => this.subscribe(number));
  }

  publish(count: number): void {
    const { emitter, topics, published } = this;
    for (let index = published; index < published + count; index++)
      emitter.publish(topics[index & (topics.length - 1)], index & 255);
    this.published = (published + count) % COLD_TOPICS;
  }

  /** Replaces subscriptions round-robin. mqemitter removes a listener on the next event-loop iteration, so each round yields. */
  async churn(): Promise<void> {
    for (let round = 0; round < 8; round++) {
      const replaced = Array.from({ length: 64 }, () => {
        this.publish(PUBLISHES_PER_CHURN);
        const number = this.churned++ % this.patterns.length;
        const cancel = this.cancels[number];
        this.cancels[number] = this.subscribe(number);
        return cancel;
      });
      for (const cancel of replaced) cancel();
      await setImmediate();
    }
  }

  private subscribe(number: number): () => void {
    return this.emitter.subscribe(this.patterns[number], (value) => {
      this.deliveries++;
      this.sum = (this.sum + value * number) | 0;
    });
  }
}

type Kind = 'hot topics' | 'topics that never repeat' | 'subscriptions churning';

function createPublishComparison(
  kind: Kind,
  subscriptions: number,
  target: Metric['target'],
  options?: RouterOptions,
): Comparison {
  const isHot = kind === 'hot topics';
  return {
    row: isHot ? 9 : 10,
    title: `publish, ${kind}, ${subscriptions.toLocaleString('en')} subscriptions${options ? ', retain: 0' : ''}`,
    extended: !isHot && (subscriptions > 100 || options !== undefined),
    peers: EMITTER_PEERS,
    metrics: [{ name: 'time', unit: 'ns', target }],
    async measure({ contender, quick }) {
      const cold = kind === 'topics that never repeat';
      const load = new Load(createEmitter(contender, options), subscriptions, cold);
      const churning = kind === 'subscriptions churning';
      // The first pass over cold topics also fills retention, so that every timed publish evicts.
      await (churning ? load.churn() : load.publish(cold ? COLD_TOPICS / 2 : MESSAGES_PER_PASS));
      const result = `${load.deliveries} deliveries, ${load.sum}`;
      const time = churning
        ? await measureNanosAsync(() => load.churn(), MESSAGES_PER_PASS, quick)
        : measureNanos(() => load.publish(MESSAGES_PER_PASS), MESSAGES_PER_PASS, quick);
      return { metrics: { time }, result };
    },
  };
}

/** Creates the subscriptions, and returns a function that runs one step. */
type Scenario = (emitter: Emitter, onValue: (value: number) => void) => (step: number) => void;

function createScenarioComparison(title: string, scenario: Scenario, peers = EMITTER_PEERS): Comparison {
  return {
    title,
    extended: true,
    peers,
    metrics: [{ name: 'time', unit: 'ns' }],
    async measure({ contender, quick }) {
      let sum = 0;
      const runStep = scenario(createEmitter(contender), (value) => (sum += value));
      let step = 0;
      const pass = () => {
        for (const end = step + MESSAGES_PER_PASS; step < end; step++) runStep(step);
        return setImmediate();
      };
      await pass();
      return { result: String(sum), metrics: { time: await measureNanosAsync(pass, MESSAGES_PER_PASS, quick) } };
    },
  };
}

/** A few devices send most of the messages, and each topic is a new string, as in most programs. */
const setUpFleet: Scenario = (emitter, onValue) => {
  const random = createSeededRandom(7);
  const metrics = ['speed', 'fuel', 'position', 'engine-temperature'];
  for (const metric of metrics) emitter.subscribe(emitter.formatPattern(['fleet', '?', '?', metric]), onValue);
  for (let depot = 0; depot < 40; depot += 4)
    emitter.subscribe(emitter.formatPattern(['fleet', `depot${depot}`, '*']), onValue);
  return (step) => {
    const truck = Math.floor(50_000 ** (random(1e6) / 1e6));
    emitter.publish(`fleet.depot${truck % 40}.truck${truck}.${metrics[step & 3]}`, step & 255);
  };
};

/** Each job has a topic of its own, with a subscription that lasts for one message, beside a few permanent ones. */
const setUpJobs: Scenario = (emitter, onValue) => {
  for (const pattern of [
    ['job', '?', 'failed'],
    ['audit', '*'],
    ['job', '*'],
  ])
    emitter.subscribe(emitter.formatPattern(pattern), onValue);
  const cancels: (() => void)[] = [];
  return (step) => {
    const slot = step % 500;
    if (step >= 500) {
      emitter.publish(`job.${step - 500}.done`, step & 255);
      cancels[slot]();
    }
    cancels[slot] = emitter.subscribe(`job.${step}.done`, onValue);
  };
};

/** A dashboard's viewers come and go, each watching one device, while all 2,500 devices keep reporting. */
const setUpViewers: Scenario = (emitter, onValue) => {
  const metrics = ['speed', 'fuel', 'position', 'load'];
  const topics = Array.from({ length: 10_000 }, (_, index) =>
    formatTopic(['fleet', `depot${(index >> 2) % 40}`, `truck${index >> 2}`, metrics[index & 3]]),
  );
  emitter.subscribe(emitter.formatPattern(['fleet', '?', '?', 'fuel']), onValue);
  const random = createSeededRandom(11);
  const cancels: (() => void)[] = [];
  return (step) => {
    emitter.publish(topics[step % topics.length], step & 255);
    if (step % 100 !== 0) return;
    const viewer = (step / 100) % 200;
    cancels[viewer]?.();
    const truck = random(2500);
    const pattern = ['fleet', viewer % 2 ? '?' : `depot${truck % 40}`, `truck${truck}`, '*'];
    cancels[viewer] = emitter.subscribe(emitter.formatPattern(pattern), (value) => onValue(value));
  };
};

export const comparisons: Comparison[] = [
  createPublishComparison('hot topics', 100, { native: 8, pure: 1.5 }),
  createPublishComparison('hot topics', 10_000, { native: 10, pure: 1.5 }),
  ...(['topics that never repeat', 'subscriptions churning'] as const).flatMap((kind) =>
    [100, 10_000].flatMap((subscriptions) => [
      createPublishComparison(kind, subscriptions, { native: 2, pure: 1 }),
      createPublishComparison(kind, subscriptions, { native: 3, pure: 1 }, { retain: 0 }),
    ]),
  ),
  createScenarioComparison('publish, 200,000 skewed topics, each a new string', setUpFleet),
  // EventEmitter2 takes a hundred times as long on this workload.
  createScenarioComparison('subscribe, publish once and unsubscribe', setUpJobs, ['mqemitter']),
  createScenarioComparison('publish, 10,000 hot topics, a subscription replaced every 100', setUpViewers),
];

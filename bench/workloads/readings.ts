import { createSeededRandom } from '../harness/random.ts';

const random = createSeededRandom(8887);
const KINDS = ['temp', 'pressure', 'flow', 'level'];

/** One reading for each of 10 lines, 50 machines and 4 kinds. */
export const READINGS = Array.from({ length: 2000 }, (_, id) => ({
  topic: `plant.line${id % 10}.machine${Math.floor(id / 10) % 50}.${KINDS[Math.floor(id / 500)]}`,
  value: { id, reading: random(100_000) / 100, quality: random(20) ? 'good' : 'doubtful', alarm: random(50) === 0 },
}));

/** What dashboards subscribe to: the whole plant, one line, or one kind of reading on two lines. */
export function getDashboardPatterns(index: number): string[] {
  if (index % 5 === 0) return ['plant.*'];
  if (index % 2 === 0) return [`plant.line${index % 10}.*`];
  return [index, index + 1].map((line) => `plant.line${line % 10}.?.${KINDS[index % 4]}`);
}

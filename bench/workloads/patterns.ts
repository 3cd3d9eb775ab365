import { createSeededRandom } from '../harness/random.ts';

/** Segments, with `?` for any one and a final `*` for any number. */
export type Segments = string[];

export interface PatternWorkload {
  patterns: Segments[];
  topics: Segments[];
}

export interface PatternShape {
  patterns: number;
  segments: number;
  topics: number;
  /** The prefix of the segment names at each level. */
  prefixes?: string[];
}

const SEGMENT_PREFIXES = ['org', 'region', 'site', 'line', 'device', 'metric'];

/**
 * A quarter of the patterns hold one or two one-segment wildcards, and a twentieth end in a many-segment one. Every
 * second topic is derived from a pattern. The others differ at a random level, and match only through a wildcard.
 */
export function createPatternWorkload(shape: PatternShape): PatternWorkload {
  const { segments, prefixes = SEGMENT_PREFIXES } = shape;
  const random = createSeededRandom(shape.patterns + segments);
  // Enough names that patterns are distinct and wildcards match few unrelated topics. The top levels are still widely shared.
  const width = Math.max(4, Math.ceil((shape.patterns * 1000) ** (1 / segments)));
  const names = Array.from({ length: segments }, (_, level) =>
    Array.from({ length: 2 * width }, (_, number) => `${prefixes[level % prefixes.length]}${number}`),
  );
  const pickKnownName = (level: number) => names[level][random(width)];
  const lastLevel = segments - 1;

  const patterns = Array.from({ length: shape.patterns }, () => {
    const pattern = names.map((_, level) => pickKnownName(level));
    const kind = random(20);
    if (kind < 5)
      for (let remaining = segments > 2 ? 1 + random(2) : 1; remaining > 0; remaining--)
        pattern[random(segments)] = '?';
    return kind === 5 ? [...pattern.slice(0, Math.max(1, lastLevel - random(2))), '*'] : pattern;
  });
  const topics = Array.from({ length: shape.topics }, (_, index) => {
    const pattern = patterns[random(patterns.length)];
    const topic = names.map((_, level) =>
      /^[^?*]/.test(pattern[level] ?? '') ? pattern[level] : pickKnownName(level),
    );
    if (index % 2 === 0) return topic;
    const level = random(segments);
    return topic.with(level, names[level][width + random(width)]);
  });
  for (let index = topics.length - 1; index > 0; index--) {
    const other = random(index + 1);
    [topics[index], topics[other]] = [topics[other], topics[index]];
  }
  return { patterns, topics };
}

/** Every topic matches `matches` subscriptions, which are spread over all the ways to wildcard its last five levels. */
export function createHighFanoutWorkload(matches: number): PatternWorkload {
  const random = createSeededRandom(matches);
  const topics = Array.from({ length: 100 }, (_, number) => SEGMENT_PREFIXES.map((prefix) => `${prefix}${number}`));
  const patterns = topics.flatMap((topic) =>
    Array.from({ length: matches }, () => topic.map((name, level) => (level > 0 && random(2) ? '?' : name))),
  );
  return { patterns, topics };
}

/** A few devices send most of the messages. Addresses differ in depth, and many-segment wildcards stand anywhere. */
export function createFleetWorkload(devices: number): PatternWorkload {
  const random = createSeededRandom(devices);
  const readings = [['battery'], ['gps', 'fix'], ['engine', 'oil', 'pressure'], ['door', 'rear', 'left', 'alarm']];
  const fleet = Array.from({ length: devices }, () => [
    `tenant-${random(1 + devices / 50)}`,
    Array.from({ length: 4 }, () => (2 ** 28 + random(2 ** 31)).toString(16)).join('-'),
  ]);
  const patterns = fleet.flatMap(([tenant, device], index) => [
    [tenant, device, '*'],
    ...(index % 10 === 0 ? [['?', device, ...readings[random(4)]]] : []),
    ...(index % 25 === 0 ? [[tenant, '*', 'alarm']] : []),
  ]);
  patterns.push(['*', 'oil', '*'], ['?', '?', 'battery']);
  const topics = Array.from({ length: 50_000 }, () => {
    const busy = Math.floor(devices ** (random(1000) / 1000)) - 1;
    return [...fleet[busy], ...readings[random(4)]];
  });
  return { patterns, topics };
}

export const formatTopic = (segments: Segments): string => segments.join('.');

/** A closed terminal cannot end in a wildcard, so one that would is left open, which matches the same topics here. */
export function formatTerminal(segments: Segments): string {
  const sections = segments.filter((name) => name !== '*').map((name) => (name === '?' ? '' : name));
  return ['[', sections.join('>'), /^[?*]$/.test(segments[segments.length - 1]) ? '>' : ']'].join('');
}

export const formatMqttTopic = (segments: Segments): string =>
  segments.map((name) => (name === '?' ? '+' : name === '*' ? '#' : name)).join('/');

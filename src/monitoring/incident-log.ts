import type { Incident } from './overview-types.js';

const MAX_INCIDENTS = 25;
const MAX_TEXT_LENGTH = 300;

/** Returns a copy, because a substring would retain all of `text`. */
export function truncateText(text: string): string {
  return text.length > MAX_TEXT_LENGTH ? Buffer.from(`${text.slice(0, MAX_TEXT_LENGTH)}…`).toString() : text;
}

/** The latest `MAX_INCIDENTS` distinct incidents of one category. */
export class IncidentLog {
  /** In the order of their latest occurrence. */
  private readonly incidentsByKey = new Map<string, Incident>();

  /** Replaces the incident with the same `key`, and adds `addedCount` to its count, which is at least 1. */
  add(key: string, { subject, cause, option }: Omit<Incident, 'time' | 'count'>, addedCount = 1): void {
    const { incidentsByKey } = this;
    const shortKey = truncateText(key);
    const count = Math.max(1, (incidentsByKey.get(shortKey)?.count ?? 0) + addedCount);
    incidentsByKey.delete(shortKey);
    const text = { subject: truncateText(subject), cause: truncateText(cause), option };
    incidentsByKey.set(shortKey, { time: Date.now(), count, ...text });
    if (incidentsByKey.size > MAX_INCIDENTS) incidentsByKey.delete(incidentsByKey.keys().next().value as string);
  }

  getIncidents(): Incident[] {
    return [...this.incidentsByKey.values()].reverse();
  }
}

// The CPU-intensive handler of ingestion.ts. Each worker thread loads this module.
import { createHmac } from 'node:crypto';
import type { EventView, Message, WorkerContext } from 'hotrail';

export interface Settings {
  secret: string;
}

export interface Visit {
  /** A pseudonymous user id. */
  visitor: string;
  path: string;
  /** How many pages this user has seen. */
  depth: number;
}

const depths = new Map<string, number>();

export default function enrich({ value: event }: Message<EventView>, { data, publish }: WorkerContext<Settings>): void {
  const url = String(event.get('url'));
  if (!URL.canParse(url)) {
    publish('rejected.url', url);
    return;
  }
  const path = new URL(url).pathname;
  const section = /^\/(\w+)/.exec(path)?.[1] ?? 'home';
  const visitor = createHmac('sha256', data.secret)
    .update(String(event.get('user')))
    .digest('base64url');
  const depth = (depths.get(visitor) ?? 0) + 1;
  depths.set(visitor, depth);
  publish(`visit.${section}`, { visitor, path, depth } satisfies Visit);
}

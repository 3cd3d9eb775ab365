// The enrichment step of durable-pipeline.ts. Each of its threads loads this module.
import { createHmac } from 'node:crypto';
import type { StreamMessage, WorkerContext } from 'hotrail';

export interface PageView {
  user: string;
  url: string;
}

export interface Visit {
  /** The id of the page view. A repeated enrichment appends a message with a new id, but with the same `eventId`. */
  eventId: string;
  visitor: string;
  path: string;
}

// A page view is acknowledged once its visit is durable. If this throws, it is retried and then dead-lettered.
export default function enrichPageView(
  { id, value }: StreamMessage<PageView>,
  { data, publish }: WorkerContext<{ secret: string }>,
): void {
  const visitor = createHmac('sha256', data.secret).update(value.user).digest('base64url');
  const visit: Visit = { eventId: id, visitor, path: new URL(value.url).pathname };
  publish('visit', visit, { stream: 'visits' });
}

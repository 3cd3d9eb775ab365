import type { Message, WorkerContext } from 'hotrail';
import { injectFault, type Job } from './jobs.ts';

export default function echo({ value, topic }: Message, { publish }: WorkerContext): void {
  injectFault(value as Job);
  publish(`echo.${topic}`, value, { local: true });
}

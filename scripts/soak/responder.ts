import type { WorkerContext } from 'hotrail';
import { ExecutionLog, handleJob, type Job } from './jobs.ts';

let log: ExecutionLog;

export function setup({ data }: WorkerContext<SharedArrayBuffer>): void {
  log = new ExecutionLog(data);
}

export default (job: Job): number => handleJob(job, log);

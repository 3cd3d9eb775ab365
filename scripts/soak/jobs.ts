// Handler logic that the main thread and the worker threads share.

export interface Job {
  number: number;
  fault?: 'throw' | 'exit' | 'stall';
}

const STALL_MS = 300;
/** Exceeds the number of requests in many rounds. */
const LOG_CAPACITY = 1 << 17;
const RUN_COUNT_INDEX = LOG_CAPACITY;
const DUPLICATE_COUNT_INDEX = LOG_CAPACITY + 1;

export const blockThread = (ms: number): unknown => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

export function injectFault({ fault }: Job): void {
  if (fault === 'throw') throw Object.assign(new Error('Injected failure'), { code: 'PLANNED' });
  if (fault === 'stall') blockThread(STALL_MS);
  if (fault === 'exit') process.exit(1);
}

/** Records which requests have run, in shared memory that survives a worker crash. */
export class ExecutionLog {
  private readonly slots: Int32Array;
  readonly memory: SharedArrayBuffer;

  constructor(memory = new SharedArrayBuffer((DUPLICATE_COUNT_INDEX + 1) * 4)) {
    this.memory = memory;
    this.slots = new Int32Array(memory);
  }

  get runCount(): number {
    return Atomics.load(this.slots, RUN_COUNT_INDEX);
  }

  get duplicateCount(): number {
    return Atomics.load(this.slots, DUPLICATE_COUNT_INDEX);
  }

  hasRun(number: number): boolean {
    return Atomics.load(this.slots, number % LOG_CAPACITY) === number;
  }

  /** `number` must be at least 1, because an unused slot holds 0. */
  recordRun(number: number): void {
    const isDuplicate = Atomics.exchange(this.slots, number % LOG_CAPACITY, number) === number;
    Atomics.add(this.slots, isDuplicate ? DUPLICATE_COUNT_INDEX : RUN_COUNT_INDEX, 1);
  }
}

export function handleJob(job: Job, log: ExecutionLog): number {
  log.recordRun(job.number);
  injectFault(job);
  return -job.number;
}

/** The time after which no further task starts in one iteration of the event loop. */
const SLICE_MS = 4;

/** Does a small, bounded amount of work, and schedules itself again if it has more. */
export type Task = () => void;

/** Runs the replays and configs of a gateway's clients round-robin, so that their number cannot stall the event loop. */
export class SliceScheduler {
  private readonly tasks = new Set<Task>();
  private immediate?: NodeJS.Immediate;

  /** Has no effect if `task` is already scheduled. */
  schedule(task: Task): void {
    this.tasks.add(task);
    this.immediate ??= setImmediate(() => this.runSlice());
  }

  cancel(task: Task): void {
    this.tasks.delete(task);
  }

  /** Calls `compute` as a task, and settles with its outcome. */
  runTask<Result>(compute: () => Result): Promise<Result> {
    return new Promise((resolve) => this.schedule(() => resolve(Promise.try(compute))));
  }

  private runSlice(): void {
    const { tasks } = this;
    const deadline = performance.now() + SLICE_MS;
    try {
      for (const task of tasks) {
        tasks.delete(task);
        task();
        if (performance.now() >= deadline) break;
      }
    } finally {
      this.immediate = tasks.size > 0 ? setImmediate(() => this.runSlice()) : undefined;
    }
  }
}

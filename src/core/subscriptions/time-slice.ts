import { setImmediate } from 'node:timers/promises';

const SLICE_MS = 4;
const STEPS_PER_CLOCK_READ = 128;

/** Divides a long run of steps into slices, between which the event loop runs. */
export class TimeSlice {
  private stepCount = 0;
  private startTime: number | undefined = undefined;
  private pause: Promise<void> | undefined = undefined;

  /** Call before taking `stepCount` steps. If the slice is used up, returns a promise to await first. */
  checkTime(stepCount = 1): Promise<void> | undefined {
    this.stepCount += stepCount;
    if (this.pause !== undefined || this.stepCount < STEPS_PER_CLOCK_READ) return this.pause;
    this.stepCount = 0;
    const now = performance.now();
    this.startTime ??= now;
    if (now - this.startTime < SLICE_MS) return undefined;
    this.pause = setImmediate().then(() => {
      this.pause = undefined;
      this.startTime = performance.now();
    });
    return this.pause;
  }
}

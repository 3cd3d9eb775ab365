// Replaces node:worker_threads in the embedded copy of piscina, which would start its threads from a file.
import { Worker as FileWorker, type WorkerOptions } from 'node:worker_threads';

export * from 'node:worker_threads';

/** With `eval: true`, the user's module would see CommonJS globals; a data URL of the program would fill stack traces. */
const BOOTSTRAP = "import { workerData } from 'node:worker_threads'; new Function(workerData)();";

/** A thread that runs the source text in `options.workerData`. */
export class Worker extends FileWorker {
  constructor(_filename: string, options: WorkerOptions) {
    super(new URL(`data:text/javascript,${encodeURIComponent(BOOTSTRAP)}`), options);
  }
}

// Preloaded with --import. Writes the process's CPU time in microseconds to stderr at exit.
import { writeSync } from 'node:fs';
import { isMainThread } from 'node:worker_threads';

if (isMainThread) {
  process.on('exit', () => {
    const { user, system } = process.cpuUsage();
    writeSync(2, `\ncpu ${user + system}\n`);
  });
}

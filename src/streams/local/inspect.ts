import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { dirname } from 'node:path';
import { text } from 'node:stream/consumers';
import { getDistPath, isBundled } from '../../packaging/location.js';
import { isDiskFull } from '../../store/errors.js';
import { prepareFile } from './prepare.js';

const CRASH_SIGNAL = /^SIG(SEGV|BUS|ABRT|FPE|ILL|TRAP)$/;

/** Runs `prepareFile` in a child process where possible, because lmdb crashes the process that maps a damaged file. */
export async function inspectFile(path: string): Promise<void> {
  // A bundle does not contain the program.
  if (isBundled()) return prepareFile(path);
  const child = spawn(process.execPath, [getDistPath('streams/local/inspector.js'), path], {
    env: { ...process.env, NODE_OPTIONS: '', ELECTRON_RUN_AS_NODE: '1' },
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  const [[, signal], output] = await Promise.all([once(child, 'close'), text(child.stdout)]);
  const result = /^\{"failure".*$/m.exec(output)?.[0];
  if (result) {
    const { failure } = JSON.parse(result);
    if (failure) throw Object.assign(new Error(failure.message), failure);
    return;
  }
  if (!signal) return prepareFile(path);
  const error = new Error(`the check of ${path} ended with ${signal}`);
  if (!CRASH_SIGNAL.test(signal)) throw Object.assign(error, { code: 'EINTR' });
  throw isDiskFull(dirname(path)) ? Object.assign(error, { code: 'ENOSPC' }) : error;
}

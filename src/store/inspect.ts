import { type SpawnSyncReturns, spawnSync } from 'node:child_process';
import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { getErrorCode, getErrorMessage } from '../common/errors.js';
import { StoreError } from '../core/retention/store-error.js';
import { getDistPath, isBundled } from '../packaging/location.js';
import { getDataFilePath } from './environment.js';
import { createCorruptError, createDiskFullError, createIoError, isDiskFull } from './errors.js';
import { checkLmdbFile } from './file-check.js';
import { prepareStore } from './prepare.js';

const CRASH_SIGNALS = ['SIGSEGV', 'SIGBUS', 'SIGABRT', 'SIGFPE', 'SIGILL', 'SIGTRAP'];

function runInspector(directory: string): SpawnSyncReturns<string> | undefined {
  // In a bundle, inspector.js does not exist, and `execPath` may be the application itself.
  if (isBundled()) return undefined;
  return spawnSync(process.execPath, [getDistPath('store/inspector.js'), directory], {
    // The child must not inherit the application's preloads or debugger port.
    env: { ...process.env, NODE_OPTIONS: '', ELECTRON_RUN_AS_NODE: '1' },
    encoding: 'utf8',
  });
}

/** Whether lmdb can open the store without a crash. Throws if its file is corrupt. */
function isSafeToOpen(directory: string): boolean {
  const path = getDataFilePath(directory);
  if (!existsSync(path)) return false;
  accessSync(directory, constants.R_OK | constants.W_OK);
  // lmdb can crash when it fails to open one of its files.
  for (const file of [path, `${path}-lock`].filter(existsSync)) {
    accessSync(file, constants.R_OK | constants.W_OK);
    if (!statSync(file).isFile()) throw new Error(`${file} is not a regular file`);
  }
  try {
    // lmdb writes to its lock file through a mapping, which is a crash if the disk has no block for it.
    return checkLmdbFile(path) && !isDiskFull(directory);
  } catch (error) {
    if (getErrorCode(error) !== undefined) throw error;
    throw createCorruptError(directory, getErrorMessage(error), error);
  }
}

/**
 * Verifies the store in `directory`, or creates one. Where lmdb might crash this process in doing so, a child process
 * does it.
 */
export function inspectStore(directory: string): void {
  if (isSafeToOpen(directory)) return;
  const { signal, stdout } = runInspector(directory) ?? {};
  const resultJson = /^\{"problem".*$/m.exec(stdout ?? '')?.[0];
  if (resultJson) {
    const { problem, message } = JSON.parse(resultJson);
    if (problem !== null) throw new StoreError(problem, message);
  } else if (!signal) prepareStore(directory);
  else if (!CRASH_SIGNALS.includes(signal))
    throw createIoError(directory, new Error(`the inspector process was killed by ${signal}`));
  else if (isDiskFull(directory)) throw createDiskFullError(directory);
  else throw createCorruptError(directory, `lmdb crashed with ${signal} while reading it`);
}

import { randomUUID } from 'node:crypto';
import { accessSync, closeSync, constants, existsSync, fsyncSync, linkSync, openSync, rmSync, statSync } from 'node:fs';
import { StoreError } from '../core/retention/store-error.js';
import { loadLmdb } from '../packaging/libraries.js';
import { type Environment, getDataFilePath, openFile, openStore } from './environment.js';
import { createCorruptError, createIoError, createReadError } from './errors.js';
import { readRecords } from './load.js';
import { FORMAT_KEY, FORMAT_RECORD } from './records.js';

/** Creates the file atomically, so an empty file always means corruption. */
function createDataFile(directory: string, path: string): void {
  const temporaryPath = `${path}.${randomUUID()}`;
  try {
    const environment = openFile(temporaryPath);
    environment.putSync(FORMAT_KEY, FORMAT_RECORD);
    void environment.close();
    linkSync(temporaryPath, path);
  } catch (error) {
    if (!existsSync(path)) throw error;
  } finally {
    for (const temporaryFile of [temporaryPath, `${temporaryPath}-lock`]) rmSync(temporaryFile, { force: true });
  }
  if (process.platform === 'win32') return;
  const descriptor = openSync(directory, 'r');
  fsyncSync(descriptor);
  closeSync(descriptor);
}

function verifyDataFile(directory: string, path: string): void {
  accessSync(path, constants.R_OK | constants.W_OK);
  if (statSync(path).size === 0) throw createCorruptError(directory, 'its file is empty');
  let environment: Environment | undefined;
  try {
    environment = openStore(directory);
    for (const _ of readRecords(environment));
    // Only a write reads the list of free pages.
    environment.transactionSync(() => {
      environment?.putSync(FORMAT_KEY, FORMAT_RECORD);
      return loadLmdb().ABORT;
    });
  } catch (error) {
    throw createReadError(directory, error);
  } finally {
    void environment?.close();
  }
}

/** Creates a store in `directory`, or verifies every record of the existing one. Throws a StoreError. */
export function prepareStore(directory: string): void {
  try {
    loadLmdb();
    accessSync(directory, constants.R_OK | constants.W_OK);
    const path = getDataFilePath(directory);
    if (existsSync(path)) verifyDataFile(directory, path);
    else createDataFile(directory, path);
  } catch (error) {
    throw error instanceof StoreError ? error : createIoError(directory, error);
  }
}

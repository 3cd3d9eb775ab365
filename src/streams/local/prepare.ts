import { accessSync, closeSync, constants, existsSync, fsyncSync, openSync, renameSync, rmSync } from 'node:fs';
import { dirname } from 'node:path';
import { checkLmdbFile } from '../../store/file-check.js';
import { openEnvironment } from './environment.js';
import { FORMAT_VERSION, HEADER_KEY, type Header } from './layout.js';

/** Bounds the time to open a file that is not in the page cache. It covers 250 MB of 25 KB records. */
const MAX_CHECKED_RECORD_HEADERS = 10_000;

/** The file appears atomically, so an empty one is damaged. */
function createFile(path: string): void {
  const temporaryPath = `${path}.partial`;
  const removeTemporaryFiles = (): void => {
    for (const file of [temporaryPath, `${temporaryPath}-lock`]) rmSync(file, { force: true });
  };
  removeTemporaryFiles();
  try {
    const environment = openEnvironment(temporaryPath);
    const header: Header = { version: FORMAT_VERSION, lastStreamId: 0, deletedStreamIds: [] };
    environment.putSync(HEADER_KEY, Buffer.from(JSON.stringify(header)));
    void environment.close();
    renameSync(temporaryPath, path);
  } finally {
    removeTemporaryFiles();
  }
  if (process.platform === 'win32') return;
  const descriptor = openSync(dirname(path), 'r');
  fsyncSync(descriptor);
  closeSync(descriptor);
}

function verifyFile(path: string): void {
  accessSync(path, constants.R_OK | constants.W_OK);
  checkLmdbFile(path, MAX_CHECKED_RECORD_HEADERS);
  const environment = openEnvironment(path);
  try {
    const headerBytes = environment.getBinary(HEADER_KEY) ?? Buffer.from('{}');
    const { version }: Header = JSON.parse(headerBytes.toString());
    if (version !== FORMAT_VERSION) throw new Error(`format version is ${version}, expected ${FORMAT_VERSION}`);
  } finally {
    void environment.close();
  }
}

/** Creates the database file at `path`, or verifies its version and structure. */
export function prepareFile(path: string): void {
  if (existsSync(path)) verifyFile(path);
  else createFile(path);
}

// Exclusive locks that belong to an open file, not to a process as lmdb's do. Closing another descriptor of the file
// does not release one, two threads of a process exclude each other, and no process id is involved.
import { constants } from 'node:os';
import { getSystemErrorName } from 'node:util';
import { requireNativeLibrary } from '../packaging/libraries.js';
import { requireInstalled } from '../packaging/location.js';

export interface FileLocks {
  /** Returns false if another open file holds the lock. */
  tryLock(descriptor: number): boolean;
  unlock(descriptor: number): void;
}

/** Offset and length. A Windows lock also blocks reads, so there it covers one byte past the end of the file. */
const LOCK_RANGE: [number, number] = process.platform === 'win32' ? [2 ** 20, 1] : [0, 0];

function loadLibraryLocks(): FileLocks {
  const library: typeof import('fs-native-extensions') = requireNativeLibrary('fs-native-extensions');
  return {
    tryLock: (descriptor) => library.tryLock(descriptor, ...LOCK_RANGE),
    unlock: (descriptor) => library.unlock(descriptor, ...LOCK_RANGE),
  };
}

const F_OFD_SETLK = 37;
const F_WRLCK = 1;
const F_UNLCK = 2;
const STRUCT_FLOCK_BYTES = 32;

/** The same Linux lock as the library's, for musl, where the library has no binary. */
function loadLibcLocks(): FileLocks {
  const ffi: typeof import('node:ffi') = requireInstalled('node:ffi');
  const { functions } = ffi.dlopen(null, {
    fcntl: { arguments: ['i32', 'i32', 'pointer'], return: 'i32' },
    __errno_location: { arguments: [], return: 'pointer' },
  });
  const errnoAddress = functions.__errno_location();
  const setLock = (descriptor: number, type: number): boolean => {
    // `l_type` is the first field, and zeros in the others select the whole file.
    const request = Buffer.alloc(STRUCT_FLOCK_BYTES);
    new Int16Array(request.buffer)[0] = type;
    if (functions.fcntl(descriptor, F_OFD_SETLK, request) === 0) return true;
    const errno = ffi.getInt32(errnoAddress);
    if (errno === constants.errno.EAGAIN) return false;
    throw new Error(`fcntl(F_OFD_SETLK) failed with ${getSystemErrorName(-errno)}`);
  };
  return {
    tryLock: (descriptor) => setLock(descriptor, F_WRLCK),
    unlock: (descriptor) => void setLock(descriptor, F_UNLCK),
  };
}

let fileLocks: FileLocks | undefined;

/** Loads the implementation on first use. */
export function getFileLocks(): FileLocks {
  try {
    fileLocks ??= loadLibraryLocks();
  } catch (error) {
    if (process.platform !== 'linux') throw error;
    fileLocks = loadLibcLocks();
  }
  return fileLocks;
}

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { ArgumentError, getErrorCode, getErrorMessage, HotrailError } from '../../common/errors.js';
import { describeValue } from '../../common/validation.js';
import { createRouter, type Router } from '../../index.js';

const STORE_FILE_NAMES = ['data.mdb', 'streams.mdb'];

const LOCKED_ADVICE =
  'To reach its streams, stop that process and run this command again. While hotrail serve runs, its /metrics page ' +
  'shows the size of each --stream and the lag of each group. Only streams on a broker (--transport) can be shared ' +
  'by several processes.';

/** Creates a router on the store in `directory`. Unlike `createRouter`, it never creates the store. */
export function openStoreRouter(directory: string, onError: (error: Error) => void): Router {
  if (!STORE_FILE_NAMES.some((name) => existsSync(join(directory, name)))) {
    throw new ArgumentError(`--store ${describeValue(directory)} is not the directory of an existing store`);
  }
  try {
    return createRouter({ store: directory, onError });
  } catch (cause) {
    if (getErrorCode(cause) !== 'ERR_STORE_LOCKED') throw cause;
    throw new HotrailError('ERR_STORE_LOCKED', `${getErrorMessage(cause)}. ${LOCKED_ADVICE}`, { cause });
  }
}

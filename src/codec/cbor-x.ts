import type * as Cbor from 'cbor-x';
import { requireCborX } from '../packaging/libraries.js';

let library: typeof Cbor | undefined;

/** Loads cbor-x on first use. Its extension table is shared with the application, so Hotrail registers none. */
export function loadCborX(): typeof Cbor {
  library ??= requireCborX();
  return library;
}

import { ArgumentError } from '../../common/errors.js';
import { defaultEngine } from '../../engine/load.js';
import { SchemaError } from '../../lwes/schema/errors.js';
import type { Schema } from '../../lwes/schema/schema.js';

/** Loads the file of `--schema`. An invalid schema is a usage error. */
export async function loadSchema(path: string | undefined): Promise<Schema | undefined> {
  if (path === undefined) return undefined;
  const { createLwesApi } = await import('../../adapters/lwes/lwes-api.js');
  return createLwesApi(defaultEngine)
    .loadSchema(path)
    .catch((cause) => {
      throw cause instanceof SchemaError ? new ArgumentError(cause.message, { cause }) : cause;
    });
}

import type { Environment } from './environment.js';

/** Reads JSON values. */
export interface JsonReader {
  getJson<Value>(key: Buffer): Value | undefined;
}

export function readJson<Value>(environment: Environment, key: Buffer): Value | undefined {
  const bytes = environment.getBinary(key);
  return bytes && JSON.parse(bytes.toString());
}

/** The changes of one commit, over the committed state. A JSON value is encoded once, however often it is put. */
export class Transaction implements JsonReader {
  private readonly environment: Environment;
  /** By key, as latin1. `undefined` deletes the key. */
  private readonly changes = new Map<string, object | undefined>();

  constructor(environment: Environment) {
    this.environment = environment;
  }

  getJson<Value>(key: Buffer): Value | undefined {
    const id = key.toString('latin1');
    return this.changes.has(id) ? (this.changes.get(id) as Value) : readJson(this.environment, key);
  }

  /** Stores a Buffer as it is, and any other `value` as JSON. */
  put(key: Buffer, value: object): void {
    this.changes.set(key.toString('latin1'), value);
  }

  /** Returns false if this transaction has already deleted `key`. */
  delete(key: Buffer): boolean {
    const id = key.toString('latin1');
    const wasDeleted = this.changes.has(id) && this.changes.get(id) === undefined;
    this.changes.set(id, undefined);
    return !wasDeleted;
  }

  /** Writes and syncs all changes or none, on lmdb's writer thread. */
  async commit(): Promise<void> {
    const { environment, changes } = this;
    if (changes.size === 0) return;
    try {
      await environment.batch(() => {
        for (const [id, value] of changes) {
          const key = Buffer.from(id, 'latin1');
          if (value === undefined) void environment.remove(key);
          else void environment.put(key, Buffer.isBuffer(value) ? value : Buffer.from(JSON.stringify(value)));
        }
      });
    } catch (error) {
      // lmdb reports the cause of a failed commit as a second rejected promise.
      await (error as { commitError?: Promise<never> }).commitError;
      throw error;
    }
    environment.resetReadTxn();
  }
}

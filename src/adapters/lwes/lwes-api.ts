// The LWES adapter: the public `lwes` object, with the codec, the UDP listener and emitter, schemas and journals.

import { ArgumentError, getErrorMessage } from '../../common/errors.js';
import type { Engine } from '../../engine/engine.js';
import { getDecoder } from '../../lwes/decoder.js';
import { type AttributesInput, encode } from '../../lwes/encode.js';
import { checkDatagram } from '../../lwes/errors.js';
import type { JournalOptions } from '../../lwes/journal/options.js';
import type { JournalReadOptions, JournalRecord, JournalSource } from '../../lwes/journal/reader.js';
import type { JournalWriter } from '../../lwes/journal/writer.js';
import { Schema } from '../../lwes/schema/schema.js';
import type { LwesEvent } from '../../lwes/values.js';
import { createView, type EventView } from '../../lwes/view.js';
import type { Emitter, EmitterOptions } from './emitter.js';
import type { Listener, ListenOptions } from './listener.js';

export interface Lwes {
  /** Throws a `MalformedEventError` unless the bytes are exactly one event. */
  decode(bytes: Uint8Array): LwesEvent;
  /** Validates as `decode` does. The view references `bytes`, and decodes an attribute when it is read. */
  view(bytes: Uint8Array): EventView;
  encode(name: string, attrs?: AttributesInput): Buffer;
  /** Publishes each event that arrives as a view: `Ad::Click` on `lwes.Ad.Click`. */
  listen(router: object, options?: ListenOptions): Promise<Listener>;
  createEmitter(options?: EmitterOptions): Promise<Emitter>;
  /** Parses an ESF schema. Throws a `SchemaError` with the line and column of the first error. */
  parseSchema(text: string): Schema;
  loadSchema(path: string | URL): Promise<Schema>;
  /**
   * Reads a gzip or plain journal in constant memory. A truncated one throws `BrokenJournalError` after its last
   * complete record.
   */
  readJournal(source: JournalSource, options?: JournalReadOptions): AsyncIterableIterator<JournalRecord>;
  /** Rejects an existing `path`, unless the journal rotates: the existing file is then renamed as a rotated file. */
  createJournal(path: string | URL, options?: JournalOptions): Promise<JournalWriter>;
}

/** The modules that use sockets and files are loaded on first use. */
export function createLwesApi(engine: Engine): Lwes {
  const decoder = getDecoder(engine.lwes);
  return {
    decode(bytes) {
      checkDatagram(bytes);
      return decoder.decode(bytes, 0, bytes.length);
    },
    view(bytes) {
      checkDatagram(bytes);
      return createView(decoder, bytes, 0, bytes.length, false);
    },
    encode,
    listen: async (router, options = {}) => (await import('./listener.js')).openListener(router, options),
    createEmitter: async (options = {}) => (await import('./emitter.js')).Emitter.open(engine, options),
    parseSchema: (text) => new Schema(decoder, text),
    async loadSchema(path) {
      const { readFile } = await import('node:fs/promises');
      const text = await readFile(path, 'utf8').catch((cause) => {
        throw new ArgumentError(`The schema ${path} cannot be read: ${getErrorMessage(cause)}`, { cause });
      });
      return new Schema(decoder, text, String(path));
    },
    async *readJournal(source, options) {
      yield* (await import('../../lwes/journal/reader.js')).readJournal(source, options);
    },
    createJournal: async (path, options) =>
      (await import('../../lwes/journal/writer.js')).JournalWriter.create(path, options),
  };
}

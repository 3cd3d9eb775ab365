// Java drops an envelope with an unknown field, so Hotrail's own fields are sent as JSON in one header.
import type { EnvelopeKind } from '../../codec/envelope.js';
import type { Failure } from '../../core/requests/errors.js';
import type { Metadata } from './decoded-envelope.js';

export const EXTENSION_HEADER = 'hotrail';

export interface ExtensionHeader extends Pick<Metadata, 'sender' | 'cancellable'> {
  readonly origin?: number;
  readonly time?: number;
  /** Only for the kinds that Vyra lacks. */
  readonly kind?: EnvelopeKind;
  readonly failure?: Omit<Failure, 'message'> & { readonly thrown?: string };
  /** The value is undefined, and the payload is null. */
  readonly undefined?: true;
}

const NO_EXTENSION: ExtensionHeader = Object.freeze({});

const isEqual = (a: ExtensionHeader, b: ExtensionHeader) =>
  a.time === b.time &&
  a.origin === b.origin &&
  a.sender === b.sender &&
  a.cancellable === b.cancellable &&
  a.kind === b.kind &&
  a.failure === b.failure &&
  a.undefined === b.undefined;

/** Caches the last header in each direction, because the messages of one millisecond mostly have the same one. */
export class ExtensionHeaderCodec {
  private lastWritten = { header: NO_EXTENSION, text: '{}' };
  private lastParsed = this.lastWritten;

  write(header: ExtensionHeader): string {
    if (!isEqual(header, this.lastWritten.header)) this.lastWritten = { header, text: JSON.stringify(header) };
    return this.lastWritten.text;
  }

  /** Throws if `text` is not JSON. It is undefined in an envelope from a Java node. */
  read(text: string | undefined): ExtensionHeader {
    if (text === undefined) return NO_EXTENSION;
    if (text !== this.lastParsed.text) this.lastParsed = { header: Object(JSON.parse(text)), text };
    return this.lastParsed.header;
  }
}

import { createHash } from 'node:crypto';
import { foldCase } from '../../address/syntax.js';
import { BoundedCache } from '../../common/bounded-cache.js';
import { KIND_PREFIXES, type MessageKind } from '../transport.js';

/** A server disconnects a client whose protocol line exceeds 4 KiB. */
const MAX_TOKEN_LENGTH = 200;
/** For each kind, the total length of the cached destinations and subjects. */
const MAX_CACHED_LENGTH = 1 << 19;

/** Encodes `text` as one subject token, with slashes for dots. Different texts give different tokens. */
function encodeToken(text: string): string {
  const token = text
    .replace(/[^\w~.-]+/gu, (run) => Buffer.from(run).toString('hex').replace(/../g, '%$&'))
    .replaceAll('.', '/');
  if (token.length > MAX_TOKEN_LENGTH) return `%%${createHash('sha256').update(text).digest('base64url')}`;
  return token || '%';
}

const encodeDestination = (destination: string) =>
  `${encodeToken(foldCase(destination.split('.', 1)[0]))}.${encodeToken(destination)}`;

const createCache = (): BoundedCache<string> => new BoundedCache(MAX_CACHED_LENGTH);

/** Subjects are `prefix.kind.first-segment.destination`, so that a wildcard can match a first segment. */
export class Subjects {
  private readonly caches = new Map<MessageKind, BoundedCache<string>>();
  readonly root: string;

  constructor(prefix: string) {
    this.root = encodeToken(prefix);
  }

  getSubject(kind: MessageKind, destination: string): string {
    const cache = this.caches.getOrInsertComputed(kind, createCache);
    let subject = cache.get(destination);
    if (subject !== undefined) return subject;
    subject = `${this.getKindPrefix(kind)}.${encodeDestination(destination)}`;
    cache.set(destination, subject, destination.length + subject.length);
    return subject;
  }

  /** Every worker of `destination` replies on this subject, even while it is out of the queue group. */
  getProbeSubject(destination: string): string {
    return `${this.root}.roll.${encodeDestination(destination)}`;
  }

  getEventWildcard(segment: string | undefined): string {
    return `${this.getKindPrefix('EVENT')}.${segment === undefined ? '*' : encodeToken(foldCase(segment))}.*`;
  }

  private getKindPrefix(kind: MessageKind): string {
    return `${this.root}.${KIND_PREFIXES[kind].slice(0, -1)}`;
  }
}

import { INTERNAL_PREFIX, KIND_PREFIXES, type MessageKind } from '../transport.js';

const escapeGlob = (text: string) => text.replace(/[[\]?*\\]/g, '\\$&');
const toCaseInsensitive = (glob: string) =>
  glob.replace(/[A-Za-z]/g, (letter) => `[${letter.toLowerCase()}${letter.toUpperCase()}]`);

/** Names channels and patterns. Redis shares channels among its databases, so Hotrail's own include the database. */
export class Channels {
  private readonly ownPrefix: string;
  private readonly eventPrefix: string;
  private readonly ownEventPrefix: string;

  constructor(
    private readonly prefix: string,
    private readonly database: number,
  ) {
    this.ownPrefix = database ? `${prefix}db${database}:` : prefix;
    this.eventPrefix = prefix + KIND_PREFIXES.EVENT;
    this.ownEventPrefix = this.ownPrefix + KIND_PREFIXES.EVENT;
  }

  getName(kind: MessageKind, destination: string): string {
    return (destination.startsWith(INTERNAL_PREFIX) ? this.ownPrefix : this.prefix) + KIND_PREFIXES[kind] + destination;
  }

  /** Whether `channel` carries the frames of database 0 while this node uses another. Patterns match those too. */
  belongsToDatabaseZero(channel: Buffer): boolean {
    return this.database !== 0 && channel.toString().startsWith(this.eventPrefix + INTERNAL_PREFIX);
  }

  /** The inverse of `getName` for events. Undefined for a channel of another kind, prefix or database. */
  getEventDestination(channel: string): string | undefined {
    const { length } = channel.startsWith(this.ownEventPrefix) ? this.ownEventPrefix : this.eventPrefix;
    const destination = channel.slice(length);
    return this.getName('EVENT', destination) === channel ? destination : undefined;
  }

  /** The patterns for the events under `segment`, or for all events. `isShared` selects one that other segments use. */
  getPatterns(segment: string | undefined, isShared: boolean): string[] {
    const start = escapeGlob(this.eventPrefix);
    if (segment === undefined) return [...new Set([`${start}*`, `${escapeGlob(this.ownEventPrefix)}*`])];
    if (isShared && segment !== '' && segment[0] !== INTERNAL_PREFIX[0]) return [`${start}[^${INTERNAL_PREFIX[0]}]*`];
    const glob = start + toCaseInsensitive(escapeGlob(segment));
    return [glob, `${glob}.*`];
  }

  /** Broader patterns that an ACL may list, narrowest first: `app:evt:*`, `app:evt*`, `app:*`, `app*` and `*`. */
  getFallbackPatterns(segment: string | undefined): string[] {
    const root = segment === undefined && this.database !== 0 ? this.prefix : this.eventPrefix;
    const lengths = Array.from(root.matchAll(/\b/g), ({ index }) => index).concat(root.length);
    return Array.from(new Set(lengths.sort((a, b) => b - a)), (length) => `${escapeGlob(root.slice(0, length))}*`);
  }
}

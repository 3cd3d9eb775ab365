import { formatEndpoint } from '../../common/endpoint.js';
import { getErrorCode, getErrorMessage, HotrailError } from '../../common/errors.js';
import type { DatagramSender } from './sender-address.js';

const HINTS: Record<string, string> = {
  EADDRINUSE: 'the port is in use by another socket',
  EADDRNOTAVAIL: 'no local interface has that address',
  EACCES: 'that port or address requires privileges',
  ENODEV: 'no interface has a multicast route; set the interface option',
  ENETUNREACH: 'there is no route to that address',
};

/** A UDP socket could not be opened or used. `cause` has the system's error. */
export class ChannelError extends HotrailError {
  constructor(action: string, cause: unknown) {
    const code = getErrorCode(cause) ?? '';
    super('ERR_CHANNEL', `Cannot ${action}: ${code in HINTS ? `${HINTS[code]} (${code})` : getErrorMessage(cause)}`, {
      cause,
    });
  }
}

const MAX_REASON_LENGTH = 300;

/** A decoder's message can quote the datagram, which must not add lines or terminal escapes to a log. */
const escapeReason = (reason: string): string =>
  reason
    .slice(0, MAX_REASON_LENGTH)
    .replace(/[\p{Cc}\p{Zl}\p{Zp}]/gu, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** A listener received a datagram that it could not decode. */
export class MalformedDatagramError extends HotrailError {
  /** The listener's port. */
  readonly port: number;
  readonly sender: DatagramSender;
  /** The decoder's error message, shortened, with control characters escaped. */
  readonly reason: string;

  constructor(port: number, sender: DatagramSender, cause: unknown) {
    const reason = escapeReason(getErrorMessage(cause));
    const origin = formatEndpoint(sender.ip, sender.port);
    super('ERR_MALFORMED_DATAGRAM', `Malformed datagram from ${origin} on port ${port}: ${reason}`);
    this.port = port;
    this.sender = { ...sender };
    this.reason = reason;
    // An accessor, because `console.error` would print the unescaped message of a data property.
    Object.defineProperty(this, 'cause', { get: () => cause, configurable: true });
  }
}

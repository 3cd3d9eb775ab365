import { hash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { isIP } from 'node:net';
import { ArgumentError } from '../errors.js';
import { describeValue } from '../validation.js';
import { parseRequestTarget } from './request-target.js';

export interface Rejection<Reason = 'token' | 'origin'> {
  reason: Reason;
  status: number;
  message: string;
}

/** Digests have equal lengths, so comparing them reveals neither the token's content nor its length. */
const hashToken = (text: string): Buffer => hash('sha256', text, 'buffer');

function parseOrigin(text: string): string {
  if (text === '*' || text === 'null') return text;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.host && !url.host.includes('*') && url.pathname.length <= 1) return `${url.protocol}//${url.host}`;
  throw new ArgumentError(
    `${describeValue(text)} is not an origin (--allow-origin). Use the form https://app.example.com, or * for all`,
  );
}

/**
 * The Origin and Host headers also match under DNS rebinding. That attack is not possible with an IP address or
 * `localhost`, nor over TLS without a certificate for the name.
 */
function isOwnOrigin(origin: string, request: IncomingMessage): boolean {
  const host = request.headers.host?.toLowerCase();
  if (origin.replace(/^(http|ws)s?:\/\//, '') !== host) return false;
  const name = host.replace(/:\d+$/, '').replace(/^\[(.*)\]$/, '$1');
  return name === 'localhost' || isIP(name) !== 0 || 'encrypted' in request.socket;
}

/** Authorizes HTTP requests by bearer token and by origin. */
export class AccessControl {
  private readonly tokenDigest?: Buffer;
  private readonly origins: Set<string>;
  private readonly allowsAnyHost: boolean;

  constructor(token: string | undefined, origins: readonly string[], isPublic: boolean) {
    this.allowsAnyHost = Boolean(token) || isPublic;
    this.tokenDigest = token ? hashToken(token) : undefined;
    this.origins = new Set(token && origins.length === 0 ? ['*'] : origins.map(parseOrigin));
  }

  getUpgradeRejection(request: IncomingMessage): Rejection | undefined {
    // Browsers always send the origin of a WebSocket. Protocol version 8 uses a different header for it.
    return this.getRejection(request, String(request.headers.origin ?? request.headers['sec-websocket-origin'] ?? ''));
  }

  /** A same-origin request has no Origin header, so DNS rebinding is visible only in the Host header. */
  getRequestRejection(request: IncomingMessage): Rejection | undefined {
    const { origin, host } = request.headers;
    const httpsOrigin = `https://${host}`;
    const impliedOrigin = this.allowsAnyHost || !host || this.origins.has(httpsOrigin) ? '' : `http://${host}`;
    return this.getRejection(request, origin ?? impliedOrigin);
  }

  private getRejection(request: IncomingMessage, requestOrigin: string): Rejection | undefined {
    if (!this.hasToken(request)) {
      const message = "Send the server's --token as the header 'Authorization: Bearer TOKEN', or as ?token=TOKEN";
      return { reason: 'token', status: 401, message };
    }
    return this.getOriginRejection(request, requestOrigin);
  }

  /** Checks only the origin, and not the token. */
  getOriginRejection(request: IncomingMessage, requestOrigin: string): Rejection | undefined {
    const origin = requestOrigin.toLowerCase();
    if (!origin || this.origins.has('*') || this.origins.has(origin) || isOwnOrigin(origin, request)) return undefined;
    const message = `The origin is not allowed; the server's --allow-origin ${describeValue(origin)} would allow it`;
    return { reason: 'origin', status: 403, message };
  }

  private hasToken(request: IncomingMessage): boolean {
    const expectedDigest = this.tokenDigest;
    if (!expectedDigest) return true;
    const isToken = (candidate?: string | null): boolean =>
      Boolean(candidate && timingSafeEqual(hashToken(candidate), expectedDigest));
    return (
      isToken(/^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1]) ||
      isToken(parseRequestTarget(request).query.get('token'))
    );
  }
}

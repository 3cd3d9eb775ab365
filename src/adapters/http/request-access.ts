import type { IncomingMessage, ServerResponse } from 'node:http';
import { isLocalClient } from '../../common/http/local-client.js';
import type { AccessSettings } from '../../common/http/server-options.js';
import { HttpRequestError } from './errors.js';

/** Throws unless `request` is authorized. Lets the page of an allowed origin read the response. */
export function authorizeRequest(access: AccessSettings, request: IncomingMessage, response: ServerResponse): void {
  const { accessControl, allowsRemoteHost } = access;
  // A mounted handler does not control the address to which its server is bound.
  if (!allowsRemoteHost && !isLocalClient(request)) {
    throw new HttpRequestError(
      'origin',
      'A client on another host or behind a proxy requires the option token, or auth: false',
    );
  }
  const { origin } = request.headers;
  const originRejection = origin === undefined ? undefined : accessControl.getOriginRejection(request, origin);
  if (origin !== undefined && originRejection === undefined) {
    response.setHeader('Access-Control-Allow-Origin', origin).setHeader('Access-Control-Expose-Headers', 'Retry-After');
  }
  // A browser sends no token in a preflight request.
  const rejection = request.method === 'OPTIONS' ? originRejection : accessControl.getRequestRejection(request);
  if (rejection !== undefined) throw new HttpRequestError(rejection.reason, rejection.message);
}

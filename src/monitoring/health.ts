import type { HttpResponse } from '../common/http/response.js';
import type { Router } from '../core/public.js';

/** Returns status 503 unless `router` is started, its transport, if it has one, is connected, and no stream is lost. */
export function getHealthResponse(router: Router): HttpResponse {
  const { state, network, lostStreams = [] } = router.stats();
  if (state !== 'started') return { status: 503, body: `The router is ${state}\n` };
  if (network && network.status !== 'connected') return { status: 503, body: `The transport is ${network.status}\n` };
  // The names are omitted, because this response requires no authorization.
  if (lostStreams.length > 0) return { status: 503, body: 'An open stream was lost or deleted\n' };
  return { body: 'ok\n' };
}

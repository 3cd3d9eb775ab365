import type { HttpListener, HttpListenOptions } from '../../adapters/http/index.js';
import type { ServerOptions } from '../../common/http/server-options.js';
import type { Router, Stream } from '../../index.js';
import { printStatus } from '../status.js';
import type { HttpFlags, HttpSetting } from './http-flags.js';

/** Starts one source of `--http`. Its own options override the flags and `serverOptions`. */
export async function startHttpSource(
  router: Router,
  setting: HttpSetting,
  flags: HttpFlags,
  serverOptions: ServerOptions,
  streams: Map<string, Stream>,
): Promise<HttpListener> {
  const { stream: streamName = flags.httpStream, ...ownOptions } = setting;
  const options: HttpListenOptions = {
    ...serverOptions,
    ...(('token' in ownOptions || 'auth' in ownOptions) && { token: undefined, auth: undefined }),
    prefix: flags.httpPrefix,
    topicField: flags.httpTopicField,
    stream: streamName === undefined ? undefined : streams.get(streamName),
    ...ownOptions,
  };
  const { listenHttp } = await import('../../adapters/http/index.js');
  const listener = await listenHttp(router, options);
  printStatus(`Listening for JSON on ${listener.url}/TOPIC`);
  return listener;
}

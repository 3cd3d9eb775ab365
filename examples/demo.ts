// An end-to-end demo in one process: events go from a UDP emitter through the gateway to a WebSocket client.

import { once } from 'node:events';
import { parseArgs } from 'node:util';
import { createRouter, engine, lwes, type Router } from 'hotrail';
import { startGateway } from 'hotrail/gateway';
import { listenHttp } from 'hotrail/http';
import { WebSocket } from 'ws';
import { startDemoEmitter } from '#internal/cli/demo-emitter.js';
import { createInterruptSignal, escapeUnprintable } from '#internal/cli/output.js';
import { getErrorMessage } from '#internal/common/errors.js';

const OPTIONS = { port: { type: 'string', default: '8887' }, 'udp-port': { type: 'string', default: '9191' } } as const;

/** Prints events until the connection ends, and rejects if the gateway reports an error. */
function printEvents(url: string, config: string): Promise<void> {
  return new Promise((resolve, reject) => {
    const client = new WebSocket(url);
    client.on('open', () => client.send(config));
    client.on('message', (message) => {
      const { type, msg, data } = JSON.parse(message.toString());
      if (type === 'error') reject(new Error(msg));
      for (const event of data) console.log(escapeUnprintable(JSON.stringify(event)));
    });
    client.on('error', reject).on('close', () => resolve());
  });
}

/** Subscribes to the same events in code, and publishes a running total. */
function countClicks(router: Router): void {
  const total = router.terminal({ standpoint: 'publisher', name: 'click counter', address: '[demo>clicks]' });
  let clicks = 0;
  router.subscribe('lwes.Click', () => void total.publish({ clicks: ++clicks }));
}

const router = createRouter({ name: 'demo' });
let stopEmitter: (() => void) | undefined;
try {
  const { values } = parseArgs({ options: OPTIONS });
  const channel = { ip: '127.0.0.1', port: Number(values['udp-port']) };
  const config = JSON.stringify({ ...channel, batchSize: 1, maxRate: 5, requests: { '': [] } });
  const stopped = once(createInterruptSignal(), 'abort');
  const gateway = await startGateway(router, { port: Number(values.port), expose: ['lwes.*', 'http.*', 'demo.*'] });
  await lwes.listen(router, channel);
  const { url: httpUrl } = await listenHttp(router, { port: 0 });
  countClicks(router);
  stopEmitter = await startDemoEmitter({ ...channel, onError: console.error });
  console.log(`Hotrail is running on the ${engine} engine. Ctrl-C stops it.

  Live page  ${gateway.pageUrl}
  Gateway    ${gateway.url}/  (or /websocket/lwes for clients of the Java server)
  Emitter    an LWES event every second to udp://${channel.ip}:${channel.port}
  Try        curl -d '{"hello": "world"}' ${httpUrl}/greeting  # appears on the live page
  Client     sends ${config} and receives:
`);
  await Promise.race([stopped, printEvents(gateway.url, config)]);
} catch (error) {
  console.error(`${getErrorMessage(error)}\nTo use other ports: npm start -- --port 8888 --udp-port 9192`);
  process.exitCode = 1;
} finally {
  stopEmitter?.();
  await router.close();
}

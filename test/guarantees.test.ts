// The guarantees of docs/guarantees.md that span all components. Each component's tests cover the others.
import { expect, test } from 'vitest';
import { hasBroker } from '../bench/harness/brokers.ts';
import { createTestRouter, runProgram } from './core/support.js';
import { createTemporaryDirectory } from './support/directory.js';
import { startTestBroker } from './support/servers.js';

for (const name of ['redis', 'nats'] as const) {
  test.skipIf(!hasBroker(name))(`with every adapter and ${name}, global process state is unchanged`, async () => {
    const broker = await startTestBroker(name);
    const { stdout, stderr } = await runProgram(`
      import { once } from 'node:events';
      const { WebSocket } = await import('ws');
      // lmdb keeps two globals of its own.
      const listGlobals = () => Object.keys(globalThis).filter((key) => !key.startsWith('__lmdb_'));
      const EVENTS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGPIPE', 'uncaughtException', 'unhandledRejection'];
      const getState = () => JSON.stringify([EVENTS.map((event) => process.listenerCount(event)), listGlobals()]);
      const before = getState();
      process.exit = () => console.log('exit was called');

      const { lwes } = await import('hotrail');
      const { startGateway } = await import('hotrail/gateway');
      const { startAutoRouter } = await import('hotrail/autorouter');
      const { ${name}Transport: transport } = await import('hotrail/${name}');
      const directory = ${JSON.stringify(createTemporaryDirectory())};
      const topics = { saved: { persistent: true } };
      const router = createRouter({ transport: transport('${broker.url}'), store: directory + '/store', topics });
      const gateway = await startGateway(router, { port: 0 });
      const autoRouter = await startAutoRouter(router, { dir: directory + '/fifo', listen: '127.0.0.1:0' });
      const listener = await lwes.listen(router, { port: 0, filters: [{ name: '.*', attribute: 'n', value: '1|2+' }] });
      const worker = "data:text/javascript,export default (_, { publish }) => publish('saved', { n: 1n })";
      await router.subscribe('lwes.*', { worker, threads: 1 }).ready;
      const client = new WebSocket(gateway.url);
      await once(client, 'open');
      const emitter = await lwes.createEmitter({ port: listener.port });
      emitter.emit('Count', { n: 1 });
      await Promise.all([router.once('saved'), emitter.close()]);
      console.log(getState() === before || getState(), new URL(gateway.url).hostname, listener.ip);
      await router.close();`);
    // The process exited without calling process.exit().
    expect([stdout, stderr]).toEqual(['true 127.0.0.1 127.0.0.1\n', '']);
  });
}

test('every exported error class is a HotrailError', async () => {
  const { HotrailError } = await import('hotrail');
  const entries = await Promise.all(['hotrail', 'hotrail/gateway', 'hotrail/autorouter'].map((entry) => import(entry)));
  const classes = entries.flatMap((entry) => Object.entries<any>(entry)).filter(([name]) => name.endsWith('Error'));
  const isValidErrorClass = ([name, type]) =>
    type.name === name && (type === HotrailError || type.prototype instanceof HotrailError);
  expect(classes.length).toBeGreaterThan(20);
  expect(classes.filter((entry) => !isValidErrorClass(entry))).toEqual([]);
});

test.for([
  ['ArgumentError', 'ERR_ARGUMENT', /replai.*replay/, (router) => router.subscribe('a', { replai: true })],
  ['AddressError', 'ERR_ADDRESS', /\[a>b/, (router) => router.subscribe('[a>b')],
  ['LimitError', 'ERR_LIMIT', /1024.*maxAddressBytes/, (router) => router.publish('a'.repeat(2000), 1)],
  ['StoreError', 'ERR_STORE_MISSING', /store/, (router) => router.publishMeta('a', { persistent: true })],
  ['NoResponderError', 'ERR_NO_RESPONDER', /\[a>b\]/, (router) => router.request('[a>b]')],
  ['TimeoutError', 'ERR_TIMEOUT', /nobody/, (router) => router.request('nobody', 1, { timeout: 1 })],
] as const)('%s has its name and code, and its message names the invalid value', async ([name, code, text, misuse]) => {
  const error = await (async () => misuse(createTestRouter()))().catch((error) => error);
  expect(error).toBeInstanceOf((await import('hotrail'))[name]);
  expect(error).toMatchObject({ name, code, message: expect.stringMatching(text) });
});

import { once } from 'node:events';
import { existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { describeInNamespace } from '../support/namespace.js';
import { readVectors } from '../support/vectors.js';
import { waitUntil } from '../support/wait-until.js';
import { RECOMMENDED } from './recommended.js';
import { compileTemplate, createLookup, FifoReader, mkfifo, startHarness, waitForTicks } from './support.js';

const PORT = 7001;
const HOSTS = { nodea: '127.0.0.11', nodeb: '127.0.0.12', nodec: '127.0.0.13', noded: '127.0.0.14' };
const fillStamp = (text: string) => text.replaceAll('{TID}', '0badf00d').replaceAll('{NOW}', '20270102:101500');

/** The behavior of the original's HyperScript clients, as observed by a router. */
const HYPERSCRIPT = {
  x26: { sends: (out) => fillStamp(Object.values(out).join('')) },
  x27: {
    sends: () => '|router|event|CONNECT|adder|||',
    answers: (out) => fillStamp(out['fifo .router/host']),
  },
  x29: { sends: (out) => fillStamp(out['fifo .router/oven']), isBrief: true },
};

/** Runs the steps of an exchange, and collects the output. */
class ExchangeRunner {
  nodes: Record<string, any> = {};
  readers = new Map<string, FifoReader>();
  pausedReaders = new Map<string, FifoReader>();
  sockets = new Map<string, any>();
  out: Record<string, string> = {};
  events: string[] = [];
  files = new Set<string>();
  client: any;

  resolveLocation(on: string) {
    const [file, node = 'nodea'] = on.split(':').reverse();
    return { node: this.nodes[node], path: this.nodes[node].path(file) };
  }

  listFiles() {
    const { dir } = this.nodes.nodea;
    const clients = existsSync(join(dir, '.router')) ? readdirSync(join(dir, '.router')) : [];
    return new Set([
      ...readdirSync(dir).filter((file) => file[0] !== '.'),
      ...clients.map((file) => `.router/${file}`),
    ]);
  }

  watch(name: string, socket) {
    this.sockets.set(name, socket);
    onTestFinished(() => socket.destroy());
    socket.setEncoding('latin1').on('data', (text) => this.recordOutput(`tcp ${name}`, text));
    socket.on('end', () => socket.writableEnded || this.events.push(`tcp closed by router ${name}`));
  }

  recordOutput(source: string, text: string) {
    if (text) this.out[source] = (this.out[source] ?? '') + text;
  }

  async runStep(id: string, { do: action, on, data, times = 1, out, untilIdle }: any) {
    const { nodea } = this.nodes;
    if (['open', 'open_no_read', 'mkfifo', 'mkfile'].includes(action)) {
      const { path } = this.resolveLocation(on);
      if (action === 'mkfile') writeFileSync(path, 'notes');
      else mkfifo(path);
      if (action.startsWith('open'))
        (action === 'open' ? this.readers : this.pausedReaders).set(on, new FifoReader(path));
      this.files = this.listFiles();
    } else if (action === 'resume_read') this.readers.set(on, this.pausedReaders.get(on));
    else if (action === 'close') this.readers.get(on).close();
    else if (action === 'write') {
      for (let time = 0; time < times; time++) await this.resolveLocation(on).node.write(data);
      if (this.client?.answers) {
        await this.client.reader.expect(data);
        await nodea.write(this.client.answers(out));
      }
    } else if (action === 'tcp_listen') {
      let accepted = 0;
      const server = createServer((socket) => {
        this.watch(`${on}/in${++accepted}`, socket);
        this.events.push(`tcp accepted ${on}/in${accepted}`);
      });
      onTestFinished(() => void server.close());
      await once(server.listen(PORT, HOSTS[on]), 'listening');
    } else if (action === 'tcp_connect') {
      const links = nodea.autoRouter.stats().links;
      this.watch(on, connect({ host: HOSTS.nodea, port: PORT, localAddress: HOSTS[on.split('/')[0]] }));
      await waitUntil(() => expect(nodea.autoRouter.stats().links).toBe(links + 1));
    } else if (action === 'tcp_send') this.sockets.get(on).write(data, 'latin1');
    else if (action === 'tcp_close') await once(this.sockets.get(on).end(), 'close');
    else if (action === 'sigterm') {
      await nodea.router.close();
      this.events.push('router nodea exited 0');
    } else if (action === 'hs_client') {
      const name = on.split('#').at(-1);
      this.client = { ...HYPERSCRIPT[id], name, reader: nodea.hyperScript(name) };
      await nodea.write(this.client.sends(out));
      if (this.client.isBrief) await this.exit();
    } else if (action !== 'wait') throw new Error(`Unknown step ${action}`);
    else if (this.client) await this.exit();
    else if (untilIdle)
      await waitUntil(() => expect(nodea.autoRouter.stats().idleClients).toBeGreaterThanOrEqual(untilIdle));
    await waitForTicks();
  }

  exit() {
    return this.nodes.nodea.write(`|router|event|DISCONNECT|${this.client.name}|||`);
  }

  async check(label: string, { out = {}, effects = [], times }: any) {
    const expected = Object.entries<any>(out).map(([source, text]) => [
      source,
      text.repeat instanceof Function
        ? expect.stringMatching(compileTemplate(text))
        : text.repeat.repeat(times ?? text.times),
    ]);
    await waitUntil(() => {
      for (const [name, reader] of this.readers) this.recordOutput(`fifo ${name}`, reader.take());
      const files = this.listFiles();
      const created = [...files].filter((file) => !this.files.has(file)).map((file) => `created ${file}`);
      const removed = [...this.files].filter((file) => !files.has(file)).map((file) => `removed ${file}`);
      expect(this.out, label).toEqual(Object.fromEntries(expected));
      expect([...this.events, ...created, ...removed].sort(), label).toEqual(effects.toSorted());
    });
    Object.assign(this, { out: {}, events: [], files: this.listFiles() });
  }
}

describeInNamespace(import.meta.url, 'exchange vectors', () => {
  test.each<any>(readVectors('autorouter').exchanges)('$id $title', async ({ id, routers, steps, defects }) => {
    if (!defects) expect(RECOMMENDED[id]).toBeUndefined();
    const runner = new ExchangeRunner();
    const lookup = createLookup({ ...HOSTS, localhost: '127.0.0.1' });
    // Only x17 waits for a dial to time out.
    const dialTimeout = id === 'x17' ? 200 : 25_000;
    const options = { lookup, peers: HOSTS, dialTimeout, idleTimeout: id === 'x90' ? 1500 : undefined };
    for (const node of routers) runner.nodes[node] = await startHarness({ ...options, node, listen: HOSTS[node] });
    if (id === 'x28') rmSync(runner.nodes.nodea.path('.router'), { recursive: true });
    runner.files = runner.listFiles();
    for (const [index, observed] of steps.entries()) {
      const step = { ...observed, ...RECOMMENDED[id]?.[index] };
      await runner.runStep(id, step);
      await runner.check(`step ${index}`, step);
    }
  });
});

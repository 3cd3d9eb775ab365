import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, constants, openSync, readSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate as nextIteration } from 'node:timers/promises';
import { createRouter } from 'hotrail';
import { startAutoRouter } from 'hotrail/autorouter';
import { expect, onTestFinished } from 'vitest';
import { createTemporaryDirectory } from '../support/directory.js';
import { waitUntil } from '../support/wait-until.js';

/** Waits `count` event loop iterations, so that a router in this process reads its input and writes its output. */
export async function waitForTicks(count = 4) {
  for (let tick = 0; tick < count; tick++) await nextIteration();
}

export const mkfifo = (path: string) => execFileSync('mkfifo', [path]);

/** The read end of a FIFO. It reads only in `peek`, `take` and `expect`. */
export class FifoReader {
  private fd: number | undefined;
  private text = '';

  private readonly isPadded: boolean;

  constructor(path: string) {
    this.isPadded = path.includes('/.router/');
    this.fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    onTestFinished(() => this.close());
  }

  /** Returns the text received since the last `take`, without the padding between a HyperScript client's messages. */
  peek() {
    const buffer = Buffer.allocUnsafe(65_536);
    try {
      for (let size = 1; size > 0 && this.fd !== undefined; this.text += buffer.toString('latin1', 0, size)) {
        size = readSync(this.fd, buffer);
      }
    } catch (error) {
      if (error.code !== 'EAGAIN') throw error;
    }
    return this.isPadded ? this.text.replace(/(^|\|{3}) +/g, '$1') : this.text;
  }

  take() {
    const text = this.peek();
    this.text = '';
    return text;
  }

  /** Waits until the received text matches `template`, and clears it. */
  async expect(template: string) {
    await waitUntil(() => expect(this.peek()).toMatch(compileTemplate(template)));
    this.text = '';
  }

  close() {
    if (this.fd !== undefined) closeSync(this.fd);
    this.fd = undefined;
  }
}

/** `{TID}` and `{NOW}` stand for a transaction id and a timestamp, and `{ANY}` for the rest of a field. */
export function compileTemplate(template: string) {
  const source = template
    .replace(/[.*+?^$()|[\]\\{}]/g, '\\$&')
    .replaceAll('\\{TID\\}', '[0-9a-f]{8}')
    .replaceAll('\\{NOW\\}', '\\d{8}:\\d{6}')
    .replaceAll('\\{ANY\\}', '[^|]*');
  return new RegExp(`^${source}$`);
}

export const formatNotice = (sender: string, target: string) =>
  `|${sender}|event|MESSAGE|router|{TID}|{NOW}||STATUS|%TARGET: Failed to route message to  |${target}|||`;

/** Opens the router's FIFO, writes once and closes it, as `printf` would. */
export function writeToRouter(dir: string, text: string) {
  const fd = openSync(join(dir, 'router'), constants.O_WRONLY | constants.O_NONBLOCK);
  try {
    expect(writeSync(fd, text, null, 'latin1')).toBe(text.length);
  } finally {
    closeSync(fd);
  }
}

/** Starts a script under `sh`. Resolves with its stdout, and rejects if it fails. */
export async function runShell(dir: string, script: string, shell = 'sh') {
  const env = { ...process.env, AUTOFIFO: dir, LC_ALL: 'C.UTF-8' };
  const child = spawn(shell, ['-ec', script], { env, timeout: 25_000 });
  onTestFinished(() => void child.kill());
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  const [status] = await once(child, 'close');
  expect(status, output.stderr).toBe(0);
  return output.stdout;
}

export const formatFifoWait = (file: string) => `until [ -p "$AUTOFIFO/${file}" ]; do sleep 0.01; done`;

/** Creates a `lookup` function, so that no name reaches a real resolver. */
export function createLookup(hosts: Record<string, string>) {
  return (host, options, callback) => {
    const address = hosts[host];
    if (!address) process.nextTick(callback, Object.assign(new Error(`${host} is unknown`), { code: 'ENOTFOUND' }));
    else if (options.all) process.nextTick(callback, null, [{ address, family: 4 }]);
    else process.nextTick(callback, null, address, 4);
  };
}

/** The clients' side of a FIFO directory. */
export function createClientHelpers(dir: string) {
  return {
    dir,
    path: (file: string) => join(dir, file),
    async write(text: string) {
      writeToRouter(dir, text);
      await waitForTicks();
    },
    /** A HyperScript client, which creates its own FIFO. */
    hyperScript(name: string) {
      mkfifo(join(dir, '.router', name));
      return new FifoReader(join(dir, '.router', name));
    },
    /** A client that reads lines, and keeps its FIFO open. */
    async connect(name: string) {
      writeToRouter(dir, `|router|event|connect|${name}|\n`);
      return (await waitUntil(() => new FifoReader(join(dir, name.replace(/[.#]/g, '_'))))) as FifoReader;
    },
  };
}

export async function startHarness(options: any = {}, routerOptions = {}) {
  const { dir = createTemporaryDirectory() } = options;
  const errors: any[] = [];
  const router = createRouter({ onError: (error) => void errors.push(error), ...routerOptions });
  onTestFinished(() => router.close());
  const autoRouter = await startAutoRouter(router, { node: 'nodea', lookup: createLookup({}), ...options, dir });
  return { router, autoRouter, errors, ...createClientHelpers(dir) };
}

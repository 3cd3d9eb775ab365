// Starts private Redis and NATS servers on free loopback ports, for the benchmarks and the tests.
import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export type BrokerName = 'redis' | 'nats';

const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin` };
const READY_PATTERN = /ready to accept connections|Server is ready|Sentinel ID is/i;

/** The environment variables REDIS_SERVER and NATS_SERVER select another binary, such as valkey-server. */
const getServerCommand = (name: BrokerName): string => process.env[`${name.toUpperCase()}_SERVER`] || `${name}-server`;

export const hasBroker = (name: BrokerName): boolean => spawnSync(getServerCommand(name), ['-v'], { env }).status === 0;

export async function freeTcpPort(): Promise<number> {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

export class Broker {
  readonly url: string;
  private child: ChildProcess | undefined;
  readonly name: BrokerName;
  readonly port: number;
  private readonly config: string;

  /** `config` is appended to the server's configuration file. */
  constructor(name: BrokerName, port: number, config = '') {
    this.name = name;
    this.port = port;
    this.config = config;
    this.url = `${name}://127.0.0.1:${port}`;
  }

  get pid(): number | undefined {
    return this.child?.pid;
  }

  /** Starts the server in a new directory, so no data survives a restart. */
  async start(): Promise<this> {
    const directory = mkdtempSync(join(tmpdir(), 'hotrail-broker-'));
    const isRedis = this.name === 'redis';
    const base = isRedis ? `bind 127.0.0.1\nport ${this.port}\nsave ""` : `listen: 127.0.0.1:${this.port}`;
    writeFileSync(join(directory, 'config'), `${base}\n${this.config}\n`);
    const args = isRedis ? ['config', ...(this.config.startsWith('sentinel') ? ['--sentinel'] : [])] : ['-c', 'config'];
    const child = spawn(getServerCommand(this.name), args, { cwd: directory, env });
    const cleanUp = () => {
      child.kill('SIGKILL');
      rmSync(directory, { recursive: true, force: true });
      process.off('exit', cleanUp);
    };
    process.on('exit', cleanUp);
    this.child = child.once('close', cleanUp);
    await new Promise((resolve, reject) => {
      let log = '';
      const onOutput = (text: Buffer) => {
        log = (log + text).slice(-4096);
        if (READY_PATTERN.test(log)) resolve(undefined);
      };
      child.stdout.on('data', onOutput);
      child.stderr.on('data', onOutput);
      child
        .once('error', reject)
        .once('close', () => reject(new Error(`${this.name}-server exited before it was ready:\n${log}`)));
    });
    return this;
  }

  async stop(): Promise<void> {
    const { child } = this;
    this.child = undefined;
    if (child?.kill('SIGKILL')) await once(child, 'close');
  }
}

export const startBroker = async (name: BrokerName, config?: string): Promise<Broker> =>
  new Broker(name, await freeTcpPort(), config).start();

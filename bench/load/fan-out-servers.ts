import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { freeTcpPort, startBroker } from '../harness/brokers.ts';
import type { WorkloadName } from '../workloads/events.ts';
import { startChild } from './child.ts';
import { type Emitter, type Load, type LoadReport, startEmitter } from './emitter.ts';
import { type FanOutClient, GatewayClient, NatsClient } from './fan-out-clients.ts';
import { findFreeUdpPort } from './free-port.ts';

/** A server process that sends every event of `emitter` to every client. */
export interface FanOutServer {
  pid: number;
  emitter: Emitter;
  connect(): Promise<FanOutClient>;
  close(): unknown;
}

export type GatewayPath = 'channel' | 'topic';

const CLI_PATH = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** Runs `hotrail serve --listen … --expose 'lwes.*'`, whose clients select all events by `path`. */
export async function startHotrailServer(
  workload: WorkloadName,
  path: GatewayPath,
  batchSize: number,
): Promise<FanOutServer> {
  const [udpPort, port] = [await findFreeUdpPort(), await freeTcpPort()];
  const args = ['serve', '-p', String(port), '--listen', `127.0.0.1:${udpPort}`, '--expose', 'lwes.*'];
  const child = spawn(process.execPath, [CLI_PATH, ...args]);
  const close = () => child.kill('SIGKILL');
  process.once('exit', close);
  await new Promise((resolve, reject) => {
    let log = '';
    const onOutput = (text: Buffer) => {
      log = (log + text).slice(-4096);
      if (log.includes('Ready')) resolve(undefined);
    };
    for (const output of [child.stdout, child.stderr]) output.on('data', onOutput);
    child.once('close', () => reject(new Error(`hotrail serve exited before it was ready:\n${log}`)));
  });
  const source =
    path === 'topic' ? { subscribe: ['lwes.*'] } : { ip: '127.0.0.1', port: udpPort, requests: { '': [] } };
  return {
    pid: child.pid as number,
    emitter: await startEmitter(workload, udpPort),
    connect: () => new GatewayClient(`ws://127.0.0.1:${port}`).subscribe({ ...source, batchSize }),
    close,
  };
}

/** Runs nats-server with a WebSocket port that has neither TLS nor compression. The emitter publishes over TCP. */
export async function startNatsServer(workload: WorkloadName): Promise<FanOutServer> {
  const port = await freeTcpPort();
  const broker = await startBroker('nats', `websocket { listen: "127.0.0.1:${port}", no_tls: true }`);
  const script = new URL('./nats-emitter-process.ts', import.meta.url);
  const child = await startChild<Load, LoadReport>(script, [workload, String(broker.port)]);
  return {
    pid: broker.pid as number,
    emitter: { send: child.request, close: child.close },
    connect: () => new NatsClient(`ws://127.0.0.1:${port}`).subscribe('lwes.>'),
    close: () => broker.stop(),
  };
}

import { type Command, InvalidArgumentError, Option } from 'commander';
import { LIMITS, type Limits, MAX_LIMIT } from '../../adapters/gateway/limits.js';
import type { ListenOptions } from '../../adapters/lwes/listener.js';
import type { RouterOptions } from '../../index.js';
import {
  createIntegerParser,
  parseLocalAddress,
  parseRemoteAddress,
  RepeatableOption,
  type SocketAddress,
} from '../arguments.js';
import { createSerializerOption, createTransportOption, type TransportSetting } from '../transport.js';
import { addFifoFlags, type FifoFlags } from './fifo-flags.js';
import { addHttpFlags, type HttpFlags } from './http-flags.js';
import { addStream, type StreamSetting } from './stream-flags.js';
import { addUdpFlags, type UdpFlags } from './udp-flags.js';

export interface ServeFlags
  extends Limits,
    FifoFlags,
    HttpFlags,
    UdpFlags,
    Pick<RouterOptions, 'name' | 'store' | 'serializer'> {
  topics?: Record<string, { retain?: number; persistent?: boolean; meta?: object }>;
  router?: RouterOptions;
  persist?: string[];
  transport?: TransportSetting;
  stream?: StreamSetting[];
  listen?: (Omit<ListenOptions, 'stream'> & { stream?: string })[];
  listenStream?: string;
  forward?: boolean;
  gateway: boolean;
  expose?: string[];
  port: number;
  host: string;
  reusePort?: boolean;
  emit?: SocketAddress;
  interface?: string;
  token?: string;
  auth: boolean;
  tlsCert?: string;
  tlsKey?: string;
  allowOrigin?: string[];
  allowChannel?: string[];
  logLevel: string;
  logFile?: string;
  logMbs?: number;
}

const LOG_LEVELS = ['trace', 'debug', 'info', 'warn', 'error'];

const EXAMPLES = `
Examples:
  hotrail serve
  hotrail serve --emit 127.0.0.1:9191 --log-level info
  hotrail serve --allow-origin http://localhost:3000
  hotrail serve --listen 224.0.0.69:9191 --expose 'lwes.*'
  hotrail serve --transport redis://localhost --store data --persist 'config.*' --expose 'config.*'
  hotrail serve --transport redis://localhost --stream events,key=user,maxAge=7d --listen 127.0.0.1:9191 --listen-stream events
  hotrail serve --http 8080 --expose 'http.*'
  hotrail serve --udp 8125 --udp-topic-field kind --expose 'udp.*'
  hotrail serve --no-gateway --fifo /tmp/autofifo
  hotrail serve --config hotrail.json5
  HOTRAIL_TOKEN=… hotrail serve --host 0.0.0.0 --tls-cert cert.pem --tls-key key.pem

A client connects to ws://127.0.0.1:8887/websocket/lwes and sends one config:
  {"ip": "127.0.0.1", "port": 9191, "batchSize": 1, "requests": {"": []}}`;

const addChannel = (text: string, earlier: SocketAddress[] = []) => [...earlier, parseLocalAddress(text)];

function parseLogLevel(text: string): string {
  if (LOG_LEVELS.includes(text.toLowerCase())) return text.toLowerCase();
  throw new InvalidArgumentError(`It must be one of ${LOG_LEVELS.join(', ')}.`);
}

export function defineServe(program: Command): Command {
  const command = program
    .command('serve')
    .description(
      'run a router with a gateway, LWES, HTTP and UDP listeners, a FIFO router, streams, a store and a transport, as configured',
    )
    .option('-c, --config <file>', 'JSON5 file whose keys are these flags in camel case; flags override it')
    .option('--reuse-port', 'share every listening port with other processes that set this flag')
    .optionsGroup('Gateway:')
    .option(
      '-p, --port <port>',
      'port for WebSocket clients, the live page and metrics; 0 selects a free port',
      createIntegerParser(0, 65_535),
      8887,
    )
    .option('--host <address>', 'address to bind', '127.0.0.1')
    .addOption(new RepeatableOption('--expose <pattern>', 'router topics that clients may subscribe to'))
    .option('--no-gateway', 'disable the gateway')
    .optionsGroup('Router:')
    .option('--name <name>', 'name of this router in messages and on the live page')
    .addOption(createTransportOption())
    .addOption(createSerializerOption())
    .option('--store <directory>', 'directory in which persistent topics and local streams are stored')
    .addOption(new RepeatableOption('--persist <pattern>', 'store the last value of each matching topic'))
    .addOption(
      new RepeatableOption(
        '--stream <name[,option=value...]>',
        'open or create a stream; the options are key, partitions, maxBytes, maxAge, overflow, replicas, local and create',
        addStream,
      ),
    )
    .optionsGroup('LWES:')
    .addOption(
      new RepeatableOption('--listen <ip:port>', 'publish the events of this UDP channel on lwes.*', addChannel),
    )
    .option('--listen-stream <name>', 'append the events of --listen to this --stream')
    .option('--forward', 'also send the events of --listen to other nodes')
    .option('--interface <interface>', 'network interface for multicast, by name or address')
    .addOption(
      new Option('-e, --emit [ip:port]', 'send a demo event every second')
        .preset('224.0.0.69:9191')
        .argParser(parseRemoteAddress),
    )
    .optionsGroup('Access:')
    .addOption(
      new Option('--token <token>', 'token that clients must send, as a Bearer header or ?token=').env('HOTRAIL_TOKEN'),
    )
    .option('--no-auth', 'allow a non-loopback --host or --http without --token')
    .option('--tls-cert <file>', 'PEM certificate chain; enables TLS')
    .option('--tls-key <file>', 'PEM private key of the certificate')
    .addOption(new RepeatableOption('--allow-origin <origin>', 'browser origin that may connect, or * for all'))
    .addOption(
      new RepeatableOption(
        '--allow-channel <rule>',
        'ADDRESS[/BITS][:PORT[-PORT]] that clients may listen on; replaces the default of multicast and loopback ports above 1023',
      ),
    )
    .optionsGroup('Logs:')
    .option('-l, --log-level <level>', LOG_LEVELS.join(', '), parseLogLevel, 'warn')
    .option('--log-file <file>', 'log to this file in addition to standard output')
    .option(
      '-m, --log-mbs <megabytes>',
      'size at which the log file is rotated (default: 5); without --log-file, logs to lwesws.log',
      createIntegerParser(1, 1 << 20),
    )
    .optionsGroup('Limits:');
  for (const { flag, description, value } of Object.values(LIMITS)) {
    command.option(`${flag} <n>`, description, createIntegerParser(1, MAX_LIMIT), value);
  }
  return addFifoFlags(addUdpFlags(addHttpFlags(command))).addHelpText('after', EXAMPLES);
}

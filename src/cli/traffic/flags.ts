import { type Command, InvalidArgumentError, Option } from 'commander';
import { ADDRESS_ORDERS, type AddressOrder } from '../../lwes/journal/format.js';
import {
  createIntegerParser,
  parseByteSize,
  parseCount,
  parseLocalAddress,
  parsePositiveNumber,
  parseRemoteAddress,
  parseSeconds,
  RepeatableOption,
  type SocketAddress,
} from '../arguments.js';
import type { RunLimits } from '../run.js';
import { EXAMPLES } from './examples.js';

export interface CommonFlags extends RunLimits {
  interface?: string;
  progress?: boolean;
}

export interface SelectionFlags {
  event?: string[];
  name?: string;
  filter?: [attribute: string, pattern: string][];
  /** Only `tail` has this flag. */
  attributes?: string;
}

export interface JournalFlags extends CommonFlags, SelectionFlags {
  addressOrder: AddressOrder;
}

export interface SendFlags extends CommonFlags {
  to: SocketAddress;
  ttl: number;
  rate?: number;
}

export interface TailFlags extends JournalFlags {
  types?: boolean;
  format?: 'text' | 'json';
  schema?: string;
  channel?: SocketAddress;
  token?: string;
}

export interface EmitFlags extends SendFlags {
  file?: string;
  schema?: string;
}

export interface RecordFlags extends JournalFlags {
  from: SocketAddress;
  gzip?: boolean;
  siteId: number;
  rotateSize?: number;
  rotateEvery?: number;
  rotateEvent?: string;
}

export interface ReplayFlags extends JournalFlags, SendFlags {
  speed: number;
}

export const DEFAULT_CHANNEL: SocketAddress = { ip: '127.0.0.1', port: 9191 };

const createChannelOption = (flags: string, description: string, parse: (text: string) => SocketAddress) =>
  new Option(flags, description).argParser(parse).default(DEFAULT_CHANNEL, '127.0.0.1:9191');

function addFilter(text: string, previous: [string, string][] = []): [string, string][] {
  const [, attribute, pattern] = /^([^=]+)=(.+)$/s.exec(text) ?? [];
  if (attribute) return [...previous, [attribute, pattern]];
  throw new InvalidArgumentError("It must be an attribute and a pattern, such as 'country=US|CA'.");
}

function addCommonFlags(command: Command): Command {
  return command
    .option('--interface <name>', 'network interface for multicast, by name or address')
    .option('-n, --count <events>', 'stop after this number of events', parseCount)
    .option('--duration <time>', 'stop after this duration, such as 30s, 5m or 1h', parseSeconds)
    .option('--progress', 'show progress on standard error (default: on a terminal)')
    .option('--no-progress', 'do not show progress')
    .addHelpText('after', EXAMPLES[command.name()]);
}

function addSendingFlags(command: Command): Command {
  return command
    .addOption(createChannelOption('-t, --to <ip:port>', 'destination address', parseRemoteAddress))
    .option('-r, --rate <events>', 'events per second', parsePositiveNumber)
    .option('--ttl <hops>', 'multicast time to live', createIntegerParser(0, 255), 1);
}

function addJournalFlags(command: Command): Command {
  const order = new Option('--address-order <order>', 'byte order of sender addresses in journals; Java uses network');
  return addCommonFlags(command.addOption(order.choices(ADDRESS_ORDERS).default('reversed')))
    .optionsGroup('Selection (Java regular expressions that must match the whole text):')
    .addOption(new RepeatableOption('-e, --event <name>', 'select events with exactly this name'))
    .option('--name <pattern>', 'select events whose name matches')
    .addOption(
      new RepeatableOption(
        '-f, --filter <attribute=pattern>',
        'select events whose attribute matches; all filters must match',
        addFilter,
      ),
    );
}

export function defineTail(program: Command): Command {
  const command = program
    .command('tail')
    .description('print events from a UDP channel, a gateway or journals')
    .argument(
      '[source...]',
      'ip:port (default: 127.0.0.1:9191), a ws:// or wss:// URL, or journal files; - is standard input',
    )
    .addOption(
      new Option('--format <format>', 'output format (default: text on a terminal, otherwise json)').choices([
        'text',
        'json',
      ]),
    )
    .option('--types', 'print each attribute as {"type", "value"}, so that emit sends the same wire types')
    .option('--schema <file>', 'report events that violate this ESF schema')
    .option('--channel <ip:port>', 'channel to request from a gateway (default: 127.0.0.1:9191)', parseRemoteAddress)
    .addOption(new Option('--token <token>', 'access token of the gateway').env('HOTRAIL_TOKEN'));
  return addJournalFlags(command).option(
    '-a, --attributes <a,b,…>',
    'print only these attributes; --event NAME=a,b sets the list for one event',
  );
}

export function defineEmit(program: Command): Command {
  const command = program
    .command('emit')
    .description('send LWES events from arguments or JSON Lines')
    .argument('[name]', 'event name; if omitted, JSON Lines are read')
    .argument('[attributes...]', 'key=value, or key:type=value')
    .option('--file <file>', 'read JSON Lines from this file instead of standard input')
    .option('--schema <file>', 'take types and defaults from this ESF schema, and reject events that violate it');
  return addCommonFlags(addSendingFlags(command));
}

export function defineRecord(program: Command): Command {
  const command = program
    .command('record')
    .description('write the datagrams of a UDP channel to a journal')
    .argument('<file>', 'journal path; an existing file is never overwritten')
    .addOption(createChannelOption('--from <ip:port>', 'address to listen on', parseLocalAddress))
    .option('--gzip', 'compress the journal (default: if the path ends in .gz)')
    .option('--no-gzip', 'do not compress the journal')
    .option('--site-id <id>', 'site ID to store in each record', createIntegerParser(0, 65_535), 1)
    .option('--rotate-size <size>', 'rotate the journal at this uncompressed size, such as 500M', parseByteSize)
    .option('--rotate-every <time>', 'rotate the journal at each multiple of this interval, such as 1h', parseSeconds)
    .option('--rotate-event <name>', 'rotate the journal after each event with this name');
  return addJournalFlags(command);
}

export function defineReplay(program: Command): Command {
  const speed = new Option('-s, --speed <factor>', 'multiple of the recorded rate, or max for no delays')
    .argParser((text) => (text === 'max' ? Infinity : parsePositiveNumber(text)))
    .default(1)
    .conflicts('rate');
  const command = program
    .command('replay')
    .description('resend the datagrams of journals')
    .argument('<files...>', 'journal files, in order; - is standard input');
  return addJournalFlags(addSendingFlags(command).addOption(speed));
}

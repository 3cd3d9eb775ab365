import { type Command, InvalidArgumentError, Option } from 'commander';
import type { SerializerName } from '../../public.js';
import { createIntegerParser, parseCount, parseSeconds, RepeatableOption } from '../arguments.js';
import type { RunLimits } from '../run.js';
import { createSerializerOption, createTransportOption } from '../transport.js';

export interface ConnectionFlags {
  transport: string;
  serializer?: SerializerName;
  prefix?: string;
  /** Seconds. */
  timeout?: number;
}

export interface SendingFlags extends ConnectionFlags {
  header?: Record<string, string>;
  type?: string;
  text?: boolean;
}

/** Where streams are located. Commander sets exactly one of `store` and `transport`. */
export interface LocationFlags extends Partial<ConnectionFlags> {
  store?: string;
}

export interface PubFlags extends Omit<SendingFlags, 'transport'>, LocationFlags {
  stream?: string;
  envelope?: boolean;
}

export interface SubFlags extends ConnectionFlags, RunLimits {
  replay?: number;
}

export interface RequestFlags extends SendingFlags {
  envelope?: boolean;
  broadcast?: boolean;
  gather?: boolean;
  send?: boolean;
}

const EXAMPLES: Record<string, string> = {
  pub: `
  hotrail pub sensor.oven.temp 180 --transport redis://localhost
  hotrail pub '[acme>eu>orders]' '{"id": 7}' --header source=shell
  tail -f app.log | hotrail pub logs.app --text
  hotrail pub < messages.jsonl
  hotrail pub ad.click '{"user": 7}' --stream events --store data`,
  sub: `
  hotrail sub 'sensor.*' --transport nats://localhost
  hotrail sub 'config.*' --duration 2s > messages.jsonl
  hotrail sub '[acme>>orders]' --count 1 | jq .value`,
  request: `
  hotrail request stock '{"sku": "A7"}' --transport redis://localhost
  hotrail request status --gather --timeout 2s
  hotrail request stock '{"sku": "A7"}' --serializer json --type StockQuery`,
};

const VALUE_DESCRIPTION = 'JSON, or a string if it is not JSON';

function addHeader(text: string, previous: Record<string, string> = {}): Record<string, string> {
  const [, name, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (name) return { ...previous, [name]: value };
  throw new InvalidArgumentError('It must be a name and a value, such as source=shell.');
}

function addBrokerFlags(command: Command, timeoutSubject: string): Command {
  return command
    .option('--prefix <prefix>', 'key and subject prefix of the transport; must match that of the other nodes')
    .option('--timeout <time>', `timeout for ${timeoutSubject}, such as 2s or 1m (default: 10s)`, parseSeconds);
}

const addExamples = (command: Command): Command =>
  command.addHelpText('after', `\nExamples:${EXAMPLES[command.name()]}`);

function addConnectionFlags(command: Command, timeoutSubject: string): Command {
  return addExamples(addBrokerFlags(command.addOption(createTransportOption().makeOptionMandatory()), timeoutSubject));
}

/** Leaves exactly one of `store` and `transport` set. `--store` overrides HOTRAIL_TRANSPORT. */
function selectLocation(command: Command): void {
  const { store, transport } = command.opts<LocationFlags>();
  if (store === undefined) {
    if (transport === undefined)
      command.error('error: --transport <url> is required, or --store <directory> for a stream');
  } else if (command.getOptionValueSource('transport') === 'cli') {
    command.error('error: --store cannot be used with --transport');
  } else {
    command.setOptionValue('transport', undefined);
  }
}

export function addLocationFlags(command: Command, timeoutSubject: string): Command {
  command
    .option('--store <directory>', 'existing store that contains the stream, instead of a broker')
    .addOption(createTransportOption())
    .hook('preAction', selectLocation);
  return addBrokerFlags(command, timeoutSubject);
}

function addSendingFlags(command: Command): Command {
  return command
    .addOption(createSerializerOption())
    .addOption(new RepeatableOption('-H, --header <name=value>', 'add a header', addHeader))
    .option('--type <name>', 'type name of the value')
    .option('--text', 'send values as strings, without parsing them as JSON');
}

export function definePub(program: Command): Command {
  return addSendingFlags(addExamples(addLocationFlags(program.command('pub'), 'connecting and flushing')))
    .description('publish messages through a broker, or append them to a stream')
    .option('--stream <name>', 'append to this existing stream')
    .argument('[topic]', 'if omitted, each line of standard input is a message in the output format of sub')
    .argument('[value]', `${VALUE_DESCRIPTION}; if omitted, each line of standard input is a value`)
    .addOption(
      new Option('--envelope', 'with a topic, read the output format of sub or request --envelope').conflicts('text'),
    );
}

export function defineSub(program: Command): Command {
  return addConnectionFlags(program.command('sub'), 'connecting')
    .description('subscribe through a broker, and print the messages')
    .argument('<pattern...>', 'topic or terminal patterns')
    .option('-n, --count <messages>', 'stop after this number of messages', parseCount)
    .option('--duration <time>', 'stop after this duration, such as 30s, 5m or 1h', parseSeconds)
    .option(
      '--replay <n>',
      'number of retained values of each declared topic to print first (default: 1)',
      createIntegerParser(0, 2 ** 30),
    );
}

export function defineRequest(program: Command): Command {
  return addSendingFlags(addConnectionFlags(program.command('request'), 'connecting, and then for replies'))
    .description('send a request through a broker, and print the reply')
    .argument('<target>', 'handler name or terminal')
    .argument('[value]', `${VALUE_DESCRIPTION} (default: null)`)
    .addOption(new Option('--broadcast', 'send to every node, and print the first non-null reply').conflicts('send'))
    .addOption(
      new Option('--gather', 'send to every node, and print each reply (default timeout: 1s)').conflicts('broadcast'),
    )
    .addOption(new Option('--send', 'queue a job for one handler, without waiting for a reply').conflicts('gather'))
    .option('--envelope', 'print {"value", "valueTypes"}, which preserves the types that JSON lacks');
}

import { type Command, InvalidArgumentError, Option } from 'commander';
import { isMessageId } from '../../streams/message-id.js';
import type { StartPosition } from '../../streams/start-position.js';
import { parseAge, parseCount, parseSeconds } from '../arguments.js';
import { addLocationFlags, type LocationFlags } from '../messaging/flags.js';
import type { RunLimits } from '../run.js';

export interface ReadFlags extends LocationFlags, RunLimits {
  from?: StartPosition;
  follow?: boolean;
}

export interface ConsumeFlags extends ReadFlags {
  group: string;
  create?: boolean;
}

export interface ResetFlags extends LocationFlags {
  group: string;
  from: StartPosition;
}

export interface DeleteFlags extends LocationFlags {
  group?: string;
}

export interface RedriveFlags extends LocationFlags, Pick<RunLimits, 'count'> {}

const EXAMPLES = {
  list: `
  hotrail stream list --store data
  hotrail stream list --transport redis://localhost`,
  info: `
  hotrail stream info events --store data
  hotrail stream info events --transport nats://localhost | jq .groups.warehouse.lag`,
  read: `
  hotrail stream read events --store data --count 10
  hotrail stream read events 'ad.*' --transport redis://localhost --from 5m --follow`,
  consume: `
  hotrail stream consume events 'ad.*' --group archive --create --transport redis://localhost >> ads.jsonl
  hotrail stream consume events --group archive --no-follow --store data >> ads.jsonl`,
  reset: `
  hotrail stream reset events --group warehouse --from start --store data
  hotrail stream reset events --group warehouse --from 2027-01-04T12:00:00Z --transport nats://localhost`,
  redrive: `
  hotrail stream redrive dead-letters --transport redis://localhost
  hotrail stream redrive dead-letters --count 1 --store data`,
  delete: `
  hotrail stream delete events --group archive --store data
  hotrail stream delete events --transport redis://localhost`,
};

type CommandName = keyof typeof EXAMPLES;

const POSITIONS = 'start, end, a message id, a time such as 2027-01-04T12:00:00Z, or an age such as 5m';

function parsePosition(text: string): StartPosition {
  if (text === 'start' || text === 'end' || isMessageId(text)) return text;
  try {
    // Temporal, unlike Date, rejects a time without an offset and a day that does not exist.
    const time = /^[\d.]+[a-z]$/i.test(text)
      ? Date.now() - parseAge(text)
      : Temporal.Instant.from(text).epochMilliseconds;
    return new Date(time);
  } catch {
    throw new InvalidArgumentError(`It must be ${POSITIONS}.`);
  }
}

const createFromOption = (subject: string): Option =>
  new Option('--from <position>', `${subject}: ${POSITIONS}`).argParser(parsePosition);

const createCountOption = (): Option =>
  new Option('-n, --count <messages>', 'stop after this number of messages').argParser(parseCount);

const createDurationOption = (): Option =>
  new Option('--duration <time>', 'stop after this duration, such as 30s, 5m or 1h').argParser(parseSeconds);

export function defineStreamCommands(program: Command): Record<CommandName, Command> {
  const parent = program.command('stream').description('inspect, consume and manage durable streams');
  const examples = Object.values(EXAMPLES).map((text) => text.split('\n')[1]);
  parent.addHelpText('after', `\nExamples:\n${examples.join('\n')}`);

  const defineCommand = (name: CommandName, description: string): Command =>
    addLocationFlags(parent.command(name), 'connecting and closing')
      .description(description)
      .addHelpText('after', `\nExamples:${EXAMPLES[name]}`);

  return {
    list: defineCommand('list', 'print each stream with its size and groups'),
    info: defineCommand('info', "print a stream's settings, its size and the progress of each group").argument(
      '<stream>',
    ),
    read: defineCommand('read', 'print stored messages, without acknowledging them')
      .argument('<stream>')
      .argument('[pattern]', 'topic pattern', '*')
      .addOption(createFromOption('first message (default: start)'))
      .option('-f, --follow', 'wait for new messages at the end of the stream')
      .addOption(createCountOption())
      .addOption(createDurationOption()),
    consume: defineCommand('consume', 'print messages as a member of a group, and acknowledge those that are written')
      .argument('<stream>')
      .argument('[pattern]', 'topic pattern (default: that of the group, or * for a new group)')
      .requiredOption('-g, --group <name>', 'consumer group')
      .option('--create', 'create the group if it does not exist')
      .addOption(createFromOption('with --create, where a new group starts (default: start)'))
      .option('--no-follow', 'stop when the group has acknowledged the messages that are stored now')
      .addOption(createCountOption())
      .addOption(createDurationOption()),
    reset: defineCommand('reset', 'move a group to another position')
      .argument('<stream>')
      .requiredOption('-g, --group <name>', 'consumer group')
      .addOption(createFromOption('next message of the group').makeOptionMandatory()),
    redrive: defineCommand('redrive', 'append dead letters to the streams that they came from')
      .argument('<stream>', 'dead-letter stream')
      .addOption(createCountOption()),
    delete: defineCommand('delete', 'delete a stream with its messages and groups, or one group')
      .argument('<stream>')
      .option('-g, --group <name>', 'delete only this group'),
  };
}

import { Command, InvalidArgumentError } from 'commander';
import { createIntegerParser, parseByteSize, RepeatableOption } from '../arguments.js';

export interface FifoFlags {
  /** `true` when the flag has no directory. */
  fifo?: string | true;
  fifoClient?: string[];
  fifoMaxTotalBytes?: number;
  fifoMode?: number;
  fifoGroup?: string;
  fifoIdle?: number;
  node?: string;
  nodeAlias?: string[];
  nodeListen?: string;
  peer?: Record<string, string>;
}

const MAX_IDLE_SECONDS = 2_000_000;

function parseMode(text: string): number {
  if (/^0?6[0246]{2}$/.test(text)) return Number.parseInt(text, 8);
  throw new InvalidArgumentError('It must be an octal mode with read and write for the owner, such as 600 or 660.');
}

function addPeer(text: string, previous: Record<string, string> = {}): Record<string, string> {
  const [, name, address = name] = /^([^=:]+)(?:=(.+))?$/.exec(text) ?? [];
  if (name === undefined) throw new InvalidArgumentError('It must be a host, or NAME=HOST[:PORT].');
  if (Object.hasOwn(previous, name)) throw new InvalidArgumentError(`The peer ${name} is listed twice.`);
  return { ...previous, [name]: address };
}

export function addFifoFlags(command: Command): Command {
  return command
    .optionsGroup('AutoRouter:')
    .option('--fifo [dir]', 'route messages between the FIFOs in this directory (default: $AUTOFIFO)')
    .addOption(new RepeatableOption('--fifo-client <name>', 'a client whose FIFO exists from start-up until shutdown'))
    .option(
      '--fifo-max-total-bytes <size>',
      'limit on the total size of all client and link queues; the largest is evicted (default: 256M)',
      parseByteSize,
    )
    .option('--fifo-mode <octal>', 'file mode of the FIFOs (default: 600, or 660 with --fifo-group)', parseMode)
    .option('--fifo-group <group>', 'Unix group that may use the FIFOs')
    .option(
      '--fifo-idle <seconds>',
      'idle timeout after which a FIFO or link is closed (default: 600)',
      createIntegerParser(1, MAX_IDLE_SECONDS),
    )
    .option('--node <name>', 'name of this node (default: $AUTOHOST, or the host name)')
    .addOption(new RepeatableOption('--node-alias <name>', 'additional name of this node'))
    .option(
      '--node-listen <host[:port]>',
      'accept links from other nodes (default port: 7001); remote hosts must be listed with --peer',
    )
    .addOption(
      new RepeatableOption('--peer <name[=host[:port]]>', 'address of another node, which may also connect', addPeer),
    );
}

/** Returns the first AutoRouter flag that is set in `flags`, such as `--peer`. */
export function findFifoFlag(flags: FifoFlags): string | undefined {
  const { options } = addFifoFlags(new Command());
  return options.find((option) => flags[option.attributeName() as keyof FifoFlags] !== undefined)?.long;
}

import type { Command } from 'commander';
import type { UdpOptions } from '../../adapters/udp/index.js';
import { ArgumentError } from '../../common/errors.js';
import { parsePortOrLocalAddress, RepeatableOption } from '../arguments.js';

/** One `--udp`, or one object under `udp` in the config file. */
export type UdpSetting = Omit<UdpOptions, 'stream'> & { stream?: string };

export interface UdpFlags {
  udp?: UdpSetting[];
  udpStream?: string;
  udpPrefix?: string;
  udpTopicField?: string;
}

const addUdpSource = (text: string, previous: UdpSetting[] = []): UdpSetting[] => [
  ...previous,
  parsePortOrLocalAddress(text),
];

export function addUdpFlags(command: Command): Command {
  const description = 'publish the JSON in each datagram on the topic udp; the default address is 127.0.0.1';
  return command
    .optionsGroup('JSON over UDP:')
    .addOption(new RepeatableOption('--udp <[ip:]port>', description, addUdpSource))
    .option('--udp-stream <name>', 'append the values of --udp to this --stream')
    .option('--udp-prefix <topic>', 'first segments of the topics of --udp (default: udp)')
    .option('--udp-topic-field <field>', 'field of each value that is appended to its topic');
}

export function checkUdpFlags({ udp = [], udpStream, udpPrefix, udpTopicField }: UdpFlags): void {
  if (udp.length > 0 || (udpStream ?? udpPrefix ?? udpTopicField) === undefined) return;
  throw new ArgumentError('--udp-stream, --udp-prefix and --udp-topic-field require --udp');
}

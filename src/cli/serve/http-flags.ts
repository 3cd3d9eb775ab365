import type { Command } from 'commander';
import type { HttpListenOptions } from '../../adapters/http/index.js';
import { ArgumentError } from '../../common/errors.js';
import { parsePortOrLocalAddress, RepeatableOption } from '../arguments.js';

/** One `--http`, or one object under `http` in the config file. */
export type HttpSetting = Omit<HttpListenOptions, 'stream'> & { stream?: string };

export interface HttpFlags {
  http?: HttpSetting[];
  httpStream?: string;
  httpPrefix?: string;
  httpTopicField?: string;
}

function addHttpSource(text: string, previous: HttpSetting[] = []): HttpSetting[] {
  const { ip, port } = parsePortOrLocalAddress(text);
  return [...previous, { host: ip, port }];
}

export function addHttpFlags(command: Command): Command {
  const description =
    'publish the JSON that is posted to /events/TOPIC on http.TOPIC; the default address is 127.0.0.1';
  return command
    .optionsGroup('HTTP:')
    .addOption(new RepeatableOption('--http <[ip:]port>', description, addHttpSource))
    .option('--http-stream <name>', 'append the values of --http to this --stream')
    .option('--http-prefix <topic>', 'first segments of the topics of --http (default: http)')
    .option('--http-topic-field <field>', 'field of each value that is appended to its topic');
}

export function checkHttpFlags({ http = [], httpStream, httpPrefix, httpTopicField }: HttpFlags): void {
  if (http.length > 0 || (httpStream ?? httpPrefix ?? httpTopicField) === undefined) return;
  throw new ArgumentError('--http-stream, --http-prefix and --http-topic-field require --http');
}

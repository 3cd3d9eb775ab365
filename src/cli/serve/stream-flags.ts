import { InvalidArgumentError } from 'commander';
import type { StreamOptions } from '../../streams/options.js';

/** One `--stream`, or one object under `stream` in the config file. Its values are not yet validated. */
export type StreamSetting = { [Key in keyof StreamOptions | 'name']?: unknown };

/** Parses `NAME[,OPTION=VALUE...]`, in which `local` alone means `local=true`. */
export function addStream(text: string, previous: StreamSetting[] = []): StreamSetting[] {
  const [name, ...fields] = text.split(',').map((field) => field.trim());
  const setting = new Map([['name', name]]);
  for (const field of fields) {
    const [, key, value] = /^(\w+)=(.+)$/s.exec(field === 'local' ? 'local=true' : field) ?? [];
    if (key === undefined)
      throw new InvalidArgumentError('It must be a name and options, such as events,key=user,maxAge=7d.');
    if (setting.has(key)) throw new InvalidArgumentError(`The option ${key} is set twice.`);
    setting.set(key, value);
  }
  return [...previous, Object.fromEntries(setting)];
}

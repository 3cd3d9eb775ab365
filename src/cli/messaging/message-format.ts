import { stringifyMessage, stringifyValue } from '../../core/message-json.js';
import type { Message } from '../../core/public.js';
import { escapeUnprintable } from '../output.js';
import { formatValueTypesField } from './value-types.js';

export function formatMessageText({ timestamp, topic, value, retained, headers }: Message): string {
  const time = new Date(timestamp / 1000).toJSON()?.slice(11, 23) ?? timestamp;
  const headerFields = Object.entries(headers).map(([name, text]) => `${name}=${text}`);
  return escapeUnprintable(
    [time, topic, stringifyValue(value), ...headerFields, ...(retained ? ['(retained)'] : [])].join(' '),
  );
}

/** `extraFields` is JSON text with a comma before each field. */
export function formatMessageJson(message: Message, extraFields = ''): string {
  const json = stringifyMessage(message);
  const fields = extraFields + formatValueTypesField(message.value);
  return fields === '' ? json : `${json.slice(0, -1)}${fields}}`;
}

import { formatEndpoint } from '../../common/endpoint.js';
import { stringifyValue } from '../../core/message-json.js';
import { parseJson } from '../json-lines.js';

const BARE_TEXT = /^[^\s"=\\]+$/;
const LOOKS_LIKE_JSON = /^(?:true$|false$|null$|-?[\d.]+(?:e[-+]?\d+)?$|[[{])/i;

const formatLabel = (label: string) => (BARE_TEXT.test(label) ? label : JSON.stringify(label));

function formatValue(value: unknown): string {
  if (typeof value === 'string')
    return /^\d+(\.\d+){3}$/.test(value) || !LOOKS_LIKE_JSON.test(value) ? formatLabel(value) : JSON.stringify(value);
  return typeof value === 'object' ? stringifyValue(value) : String(value);
}

/** Formats an event's `json` for a terminal: receipt time, sender address, name, and `key=value` for each attribute. */
export function formatEventText(json: string): string {
  const { name, attrs } = parseJson(json) as { name: string; attrs: Record<string, unknown> };
  const fields = [];
  const { ReceiptTime: time, SenderIP: ip, SenderPort: port } = attrs;
  if (typeof time === 'number' && !Number.isNaN(new Date(time).getTime())) {
    fields.push(new Date(time).toISOString());
    delete attrs.ReceiptTime;
  }
  if (typeof ip === 'string' && typeof port === 'number') {
    fields.push(formatEndpoint(ip, port));
    delete attrs.SenderIP;
    delete attrs.SenderPort;
  }
  fields.push(formatLabel(name));
  for (const [key, value] of Object.entries(attrs)) fields.push(`${formatLabel(key)}=${formatValue(value)}`);
  return fields.join(' ');
}

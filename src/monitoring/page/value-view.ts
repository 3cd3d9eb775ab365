// Shows a value: as one truncated line, or whole and exact.

import { type Content, createElement } from './dom.js';
import { escapeInvisible } from './text.js';

type Field = [path: string, value: unknown];

const MAX_PREVIEW_CHARACTERS = 400;
/** A value with more fields is shown as JSON text, which needs only one element. */
const MAX_FIELDS = 2000;
/** Every LWES event has these keys, so they are shown last. */
const COMMON_KEYS = ['enc', 'ReceiptTime', 'SenderIP', 'SenderPort'];

const { rawJSON } = JSON as unknown as { rawJSON?: (text: string) => unknown };

/** Writes a bigint as a number or, in a browser without `JSON.rawJSON`, as a string of its digits. */
export const stringifyExactly = (value: unknown, indent?: number): string =>
  JSON.stringify(value, (_key, item) => (typeof item === 'bigint' ? (rawJSON ?? String)(String(item)) : item), indent);

const isContainer = (value: unknown): value is object => typeof value === 'object' && value !== null;
const getClassName = (value: unknown): string => (typeof value === 'string' ? 'text' : 'scalar');
const formatValue = (value: unknown): string => (typeof value === 'bigint' ? String(value) : stringifyExactly(value));
const getSortedEntries = (value: object): Field[] =>
  Object.entries(value).sort(([a], [b]) => COMMON_KEYS.indexOf(a) - COMMON_KEYS.indexOf(b));

export function createPreview(value: unknown): Content[] {
  const fields: [string | undefined, unknown][] =
    isContainer(value) && !Array.isArray(value) ? getSortedEntries(value) : [[undefined, value]];
  const nodes: Content[] = fields.length === 0 ? ['{}'] : [];
  let remainingCount = MAX_PREVIEW_CHARACTERS;
  const addText = (className: string, text: string): void => {
    if (remainingCount <= 0) return;
    const visibleText = text.length >= remainingCount ? `${text.slice(0, remainingCount)}…` : text;
    nodes.push(createElement('bdi', className, escapeInvisible(visibleText)));
    remainingCount -= text.length;
  };
  for (const [key, field] of fields) {
    if (remainingCount <= 0) break;
    if (key !== undefined) addText('key', `${key}=`);
    addText(getClassName(field), formatValue(field));
    nodes.push(' ');
  }
  return nodes;
}

/** Yields scalars, empty containers, and arrays that contain no strings or containers. */
function* flattenValue(value: unknown, path: string): Generator<Field> {
  const isArray = Array.isArray(value);
  const isLeafArray = isArray && !value.some((item) => typeof item === 'string' || isContainer(item));
  const entries = isContainer(value) && !isLeafArray ? getSortedEntries(value) : [];
  if (entries.length === 0) yield [path, value];
  for (const [key, item] of entries) {
    yield* flattenValue(item, isArray ? `${path}[${key}]` : `${path}${path && '.'}${key}`);
  }
}

/** A string is shown without escapes. Its quotes come from CSS, so a selection copies only the string. */
function createFieldValue(value: unknown): HTMLElement {
  const text = Array.isArray(value) ? `[${value.map(formatValue).join(', ')}]` : formatValue(value);
  return createElement('dd', getClassName(value), typeof value === 'string' ? value : text);
}

export function createFieldList(value: unknown): HTMLElement {
  const list = createElement('dl', 'fields');
  let fieldCount = 0;
  for (const [path, field] of flattenValue(value, '')) {
    if (++fieldCount > MAX_FIELDS) return createElement('pre', '', stringifyExactly(value, 2));
    list.append(createElement('dt', 'key', path || 'value'), createFieldValue(field));
  }
  return list;
}

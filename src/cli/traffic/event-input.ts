// Parses the input of `emit`: attribute arguments and JSON Lines.

import { ArgumentError } from '../../common/errors.js';
import { createArgumentError, describeValue } from '../../common/validation.js';
import { RECEIPT_KEYS } from '../../engine/kernels/lwes-types.js';
import { TYPE_BYTES, type TypeName } from '../../lwes/attribute-types.js';
import { type AttributeInput, type AttributesInput, checkAttributes, type TypedValue } from '../../lwes/encode.js';
import type { Schema } from '../../lwes/schema/schema.js';
import { parseJson } from '../json-lines.js';

/** `::` is part of the key, not a type separator. */
const ATTRIBUTE = /^([^=]+?)(?:(?<!:):(\w+))?=(.*)$/s;
const TEXT_TYPES: (TypeName | undefined)[] = ['string', 'long_string', 'ip_addr'];
const LINE_EXAMPLE = '{"name": "Ping", "attrs": {"n": 1}}';

function parseJsonOrText(text: string): unknown {
  try {
    const value = parseJson(text);
    // A hash such as 12e4567 parses as Infinity, so it stays a string.
    if (typeof value === 'number' && !Number.isFinite(value)) return text;
    return value !== null && (typeof value !== 'object' || Array.isArray(value)) ? value : text;
  } catch {
    return text;
  }
}

function parseAttribute(text: string, type: TypeName | undefined): AttributeInput {
  const value = (TEXT_TYPES.includes(type) ? text : parseJsonOrText(text)) as TypedValue['value'];
  if (type) return { type, value };
  if (typeof value !== 'number') return value as AttributeInput;
  if (/[.e]/i.test(text)) return { type: 'double', value };
  // An integer too long for 64 bits is an identifier, which a double would round.
  return Number.isSafeInteger(value) ? value : text;
}

export function parseAttributeArguments(
  name: string,
  attributeArguments: string[],
  schema: Schema | undefined,
): AttributesInput {
  const attrs = new Map<string, AttributeInput>();
  for (const argument of attributeArguments) {
    const [, key, type, text] = (ATTRIBUTE.exec(argument) ?? []) as [string?, string?, TypeName?, string?];
    if (key === undefined || text === undefined) {
      throw createArgumentError('An attribute', 'key=value or key:type=value', argument);
    }
    if (type !== undefined && !TYPE_BYTES.has(type)) {
      throw new ArgumentError(
        `${describeValue(type)} is not a type such as uint16 or string_array; for a key with a colon, add :string`,
      );
    }
    if (attrs.has(key)) throw new ArgumentError(`The attribute ${describeValue(key)} is specified twice`);
    attrs.set(key, parseAttribute(text, type ?? schema?.typeOf(name, key)));
  }
  return attrs;
}

export function parseEventLine(line: string): { name: string; attrs: AttributesInput } {
  const event = parseJson(line) as { name?: unknown; attrs?: Record<string, AttributeInput> } | null;
  if (typeof event?.name !== 'string') throw new ArgumentError(`A line must be an event such as ${LINE_EXAMPLE}`);
  for (const key in event) {
    if (key !== 'name' && key !== 'attrs')
      throw new ArgumentError(`${describeValue(key)} belongs in attrs, as in ${LINE_EXAMPLE}`);
  }
  const { name, attrs = {} } = event;
  checkAttributes(attrs);
  // Omit the receipt attributes that `tail` printed: listeners add their own, and the C listener rejects duplicates.
  for (const key of RECEIPT_KEYS) if (key in attrs) attrs[key] = undefined;
  return { name, attrs };
}

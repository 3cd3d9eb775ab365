import { describeValue } from '../../common/validation.js';
import { SCALAR_TYPE_NAMES, type ScalarTypeName, type TypeName } from '../attribute-types.js';
import { encode } from '../encode.js';
import { EncodeError } from '../errors.js';
import type { LwesScalar } from '../values.js';
import { type Declaration, findSizeViolation, formatAttributeError } from './declaration.js';
import { SchemaError } from './errors.js';
import { type Token, Tokenizer } from './tokenizer.js';

export type Declarations = Map<string, Declaration>;

const QUALIFIERS = ['required', 'optional', 'nullable'];
const INTEGER = /^[-+]?\d+$/;
const DECIMAL = /^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i;

/** Returns the declarations of each event in source order, without inherited ones. */
export function parseEvents(source: string, file?: string): Map<string, Declarations> {
  const tokens = new Tokenizer(source, file);
  const events = new Map<string, Declarations>();
  while (tokens.next.kind !== 'end') {
    const name = readName(tokens, 'an event name', events);
    const attributes: Declarations = new Map();
    tokens.expect('{', 'after the event name');
    while (!tokens.consumeIf('}')) readAttribute(tokens, attributes);
    events.set(name.text, attributes);
  }
  return events;
}

function readName(tokens: Tokenizer, expected: string, declared: Map<string, unknown>): Token {
  const { kind, text, position } = tokens.next;
  if (kind !== 'word' || text.includes('+')) throw tokens.createUnexpectedError(expected);
  if (declared.has(text)) throw new SchemaError(position, `${describeValue(text)} is declared twice`);
  return tokens.take();
}

function readSize(tokens: Tokenizer, closing: string): number {
  if (!/^\d+$/.test(tokens.next.text)) throw tokens.createUnexpectedError('a size');
  const size = Number(tokens.take().text);
  tokens.expect(closing, 'after the size');
  return size;
}

function readAttribute(tokens: Tokenizer, attributes: Declarations): void {
  const qualifiers = new Set<string>();
  while (QUALIFIERS.includes(tokens.next.text)) qualifiers.add(tokens.take().text);
  const scalar = SCALAR_TYPE_NAMES.find((name) => tokens.consumeIf(name));
  if (!scalar)
    throw tokens.createUnexpectedError(`a type (${SCALAR_TYPE_NAMES.join(', ')})${qualifiers.size ? '' : ' or }'}`);

  const { text: key, position } = readName(tokens, 'an attribute name', attributes);
  const maxBytes = tokens.consumeIf('(') ? readSize(tokens, ')') : undefined;
  const isArray = tokens.consumeIf('[');
  const maxElements = isArray && !tokens.consumeIf(']') ? readSize(tokens, ']') : undefined;
  const nullable = qualifiers.has('nullable');
  const type: TypeName = !isArray ? scalar : nullable ? `nullable_${scalar}_array` : `${scalar}_array`;
  const required = qualifiers.has('required');
  let declaration: Declaration = { type, required, nullable, maxElements, maxBytes, position };

  if (tokens.consumeIf('=')) {
    const literal = tokens.next;
    const value = readLiteral(tokens, scalar);
    declaration = { ...declaration, default: isArray ? [value] : value };
    checkDefault(key, declaration, literal);
  }
  tokens.expect(';', `after the attribute ${describeValue(key)}`);
  attributes.set(key, declaration);
}

function readLiteral(tokens: Tokenizer, type: ScalarTypeName): LwesScalar {
  const take = (isValid: boolean, expected: string) => {
    if (!isValid) throw tokens.createUnexpectedError(`${expected} as the default of this ${type}`);
    return tokens.take().text;
  };
  const { kind, text } = tokens.next;
  switch (type) {
    case 'string':
      return take(kind === 'text', '"text"').slice(1, -1);
    case 'boolean':
      return take(text === 'true' || text === 'false', 'true or false') === 'true';
    case 'ip_addr':
      return take(kind === 'word', 'an IPv4 address');
    case 'float':
    case 'double':
      return Number(take(DECIMAL.test(text) && Number.isFinite(Number(text)), 'a number'));
    case 'int64':
    case 'uint64':
      return BigInt(take(INTEGER.test(text), 'an integer'));
    default: {
      const integer = Number(take(INTEGER.test(text), 'an integer'));
      // Schemas written for Java have signed bytes.
      return type === 'byte' && integer < 0 && integer >= -128 ? integer + 256 : integer;
    }
  }
}

function checkDefault(key: string, declaration: Declaration, { position }: Token): void {
  const { type, default: value = '' } = declaration;
  const violation = findSizeViolation(declaration, value);
  if (violation) throw new SchemaError(position, formatAttributeError(key, violation));
  try {
    encode('Default', new Map([[key, { type, value }]]));
  } catch (error) {
    throw error instanceof EncodeError ? new SchemaError(position, error.message) : error;
  }
}

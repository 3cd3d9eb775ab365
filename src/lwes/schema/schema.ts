import { createArgumentError, describeValue } from '../../common/validation.js';
import { RECEIPT_KEYS } from '../../engine/kernels/lwes-types.js';
import { TYPE_NAMES, type TypeName } from '../attribute-types.js';
import type { Decoder } from '../decoder.js';
import {
  type AttributeInput,
  type AttributesInput,
  checkAttributes,
  encode,
  isAttributeMap,
  isTyped,
  type TypedValue,
} from '../encode.js';
import { checkDatagram, EncodeError } from '../errors.js';
import { createView, EventView } from '../view.js';
import { type Declaration, findSizeViolation, formatAttributeError } from './declaration.js';
import { formatPosition, type Position } from './errors.js';
import { type Declarations, parseEvents } from './parser.js';

/** One mismatch between an event and its schema. */
export interface Violation {
  message: string;
  attribute?: string;
  /** The position of the attribute's declaration, if it has one. */
  position?: Position;
}

/** An event's attributes, inherited ones included. */
interface Shape {
  declarations: Declarations;
  /** The declarations that are required or have a default. */
  expected: [string, Declaration][];
}

const META_EVENT = 'MetaEventInfo';
const [TIME_KEY, ADDRESS_KEY, PORT_KEY] = RECEIPT_KEYS;
/** Emitters and listeners add these attributes, so they need no declaration and are never required. */
const IMPLICIT = new Map<string, TypeName>([
  ['enc', 'int16'],
  [TIME_KEY, 'int64'],
  [ADDRESS_KEY, 'ip_addr'],
  [PORT_KEY, 'uint16'],
]);

const UNDECLARED = 'is not in the schema';
const MISSING = 'is required';
const formatUnknownEvent = (name: string) => `The event ${describeValue(name)} ${UNDECLARED}`;
const formatTypeMismatch = (expectedType: TypeName, actualType: unknown) =>
  `must be of type ${expectedType}, not ${actualType}`;
const appendLocation = (name: string, message: string, position?: Position) =>
  `${message} (event ${describeValue(name)}${position ? `, ${formatPosition(position)}` : ''})`;

/** The events of an ESF file. */
export class Schema {
  /** Each event's own attributes, without those that it inherits from `MetaEventInfo`. */
  readonly events: ReadonlyMap<string, ReadonlyMap<string, Declaration>>;
  readonly #decoder: Decoder;
  readonly #shapes = new Map<string, Shape>();

  /** Schemas come from `lwes.parseSchema` and `lwes.loadSchema`. */
  constructor(decoder: Decoder, source: string, file?: string) {
    if (typeof source !== 'string') throw createArgumentError('A schema', 'a string', source);
    this.#decoder = decoder;
    this.events = parseEvents(source, file);
  }

  /** Returns the type of the attribute `key` in the event `name`, or undefined if the schema does not allow it. */
  typeOf(name: string, key: string): TypeName | undefined {
    return this.#getShape(name)?.declarations.get(key)?.type ?? IMPLICIT.get(key);
  }

  /** As `lwes.encode`, with the schema's types and defaults. Throws an `EncodeError` for a schema violation. */
  encode(name: string, attrs: AttributesInput = {}): Buffer {
    const shape = this.#getShape(name);
    if (!shape) throw new EncodeError(formatUnknownEvent(name));
    checkAttributes(attrs);
    try {
      return encode(name, applyDeclarations(shape, attrs));
    } catch (error) {
      if (!(error instanceof EncodeError) || error.attribute === undefined) throw error;
      const { message, attribute } = error;
      throw new EncodeError(appendLocation(name, message, shape.declarations.get(attribute)?.position), attribute);
    }
  }

  /** Returns every schema violation in `event`, or an empty array if it is valid. */
  validate(event: Uint8Array | EventView): Violation[] {
    const bytes = event instanceof EventView ? event.bytes : event;
    checkDatagram(bytes);
    const view = createView(this.#decoder, bytes, 0, bytes.length, false);
    const shape = this.#getShape(view.name);
    if (!shape) return [{ message: formatUnknownEvent(view.name) }];

    const violations: Violation[] = [];
    const addViolation = (attribute: string, reason: string | undefined) => {
      if (reason === undefined) return;
      const position = shape.declarations.get(attribute)?.position;
      const message = appendLocation(view.name, formatAttributeError(attribute, reason), position);
      violations.push({ message, attribute, position });
    };
    // `latest` describes `view` until another event is parsed, which the code below never does.
    const { latest } = this.#decoder;
    for (let position = 0; position < latest.count; position++) {
      const key = latest.getKey(position);
      const declaration = shape.declarations.get(key);
      const expectedType = declaration?.type ?? IMPLICIT.get(key);
      const actualType = TYPE_NAMES.get(bytes[latest.getTypeOffset(position)]);
      if (expectedType !== actualType)
        addViolation(key, expectedType ? formatTypeMismatch(expectedType, actualType) : UNDECLARED);
      else if ((declaration?.maxElements ?? declaration?.maxBytes) !== undefined) {
        addViolation(key, findSizeViolation(declaration as Declaration, view.get(key)));
      }
    }
    for (const [key, { required }] of shape.expected) {
      if (required && !view.has(key) && !IMPLICIT.has(key)) addViolation(key, MISSING);
    }
    return violations;
  }

  #getShape(name: string): Shape | undefined {
    const own = this.events.get(name);
    if (own && !this.#shapes.has(name)) {
      const declarations = new Map([...(this.events.get(META_EVENT) ?? []), ...own]);
      const expected = [...declarations].filter(([, declared]) => declared.required || declared.default !== undefined);
      this.#shapes.set(name, { declarations, expected });
    }
    return this.#shapes.get(name);
  }
}

function applyDeclarations({ declarations, expected }: Shape, attrs: AttributesInput): Map<string, TypedValue> {
  const createError = (key: string, reason: string) => new EncodeError(formatAttributeError(key, reason), key);
  const values = new Map<string, TypedValue>();
  const record = attrs as Record<string, AttributeInput>;
  const map = isAttributeMap(attrs) ? attrs : undefined;
  for (const key of map ? map.keys() : Object.keys(record)) {
    const input: AttributeInput | null = map ? map.get(key) : record[key];
    const declaration = declarations.get(key);
    if (input === undefined || (input === null && declaration?.nullable)) continue;
    const type = declaration?.type ?? IMPLICIT.get(key);
    if (type === undefined) throw createError(key, UNDECLARED);
    if (isTyped(input) && input.type !== type) throw createError(key, formatTypeMismatch(type, input.type));
    const value = (isTyped(input) ? input.value : input) as TypedValue['value'];
    const violation = declaration && findSizeViolation(declaration, value);
    if (violation) throw createError(key, violation);
    values.set(key, { type, value });
  }
  for (const [key, { type, default: value }] of expected) {
    if (values.has(key)) continue;
    if (value !== undefined) values.set(key, { type, value });
    else if (!IMPLICIT.has(key)) throw createError(key, MISSING);
  }
  return values;
}

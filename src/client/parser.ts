// Parses batches with exact integers. The gateway marks a bigint with the suffix `E0`, as in `5E0`.

const MARKED_INTEGERS = /(?<=[:,[])-?\d+E0(?=[,\]}])/g;
/** `/websocket/lwes` marks no integers. Its floats have a decimal point, so an unsafe integer literal is a 64-bit integer. */
const MARKED_OR_LONG_INTEGERS = /(?<=[:,[])-?(?:\d+E0|\d{16,})(?=[,\]}])/g;

/** The JSON for a NUL character, which begins each string that stands for an integer. */
const ESCAPED_NUL = '\\u0000';

function parseInteger(literal: string): number | bigint {
  if (literal.endsWith('E0')) return BigInt(literal.slice(0, -2));
  return Number.isSafeInteger(Number(literal)) ? Number(literal) : BigInt(literal);
}

/** Converts the strings in `container` that stand for integers. */
function restoreIntegers(container: Record<string, unknown>): void {
  for (const key of Array.isArray(container) ? container.keys() : Object.keys(container)) {
    const member = container[key];
    if (typeof member === 'object' && member !== null) restoreIntegers(member as Record<string, unknown>);
    else if (typeof member === 'string' && member.charCodeAt(0) === 0) container[key] = parseInteger(member.slice(1));
  }
}

/** Several times slower than quoting the integers, but correct for any text. */
function parseWithReviver(json: string, integers: RegExp): unknown[] {
  return JSON.parse(json, (_key, value: unknown, context?: { source?: string }) =>
    typeof value === 'number' && `[${context?.source}]`.search(integers) === 1
      ? parseInteger(context?.source as string)
      : value,
  );
}

function parseBatch(json: string, integers: RegExp): unknown[] {
  if (json.includes(ESCAPED_NUL)) return parseWithReviver(json, integers);
  // A tab is whitespace between tokens, and a syntax error if the match was inside a string.
  const quotedJson = json.replace(integers, `\t"${ESCAPED_NUL}$&"`);
  try {
    const batch = JSON.parse(quotedJson);
    restoreIntegers(batch);
    return batch;
  } catch {
    return parseWithReviver(json, integers);
  }
}

export const parseMessages = (json: string): unknown[] =>
  /\dE0[,\]}]/.test(json) ? parseBatch(json, MARKED_INTEGERS) : JSON.parse(json);
export const parseEvents = (json: string): unknown[] =>
  /(?:\dE0|\d{16})[,\]}]/.test(json) ? parseBatch(json, MARKED_OR_LONG_INTEGERS) : JSON.parse(json);

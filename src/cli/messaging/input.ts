import { ArgumentError, getErrorMessage } from '../../common/errors.js';
import { parseJson } from '../json-lines.js';

/** Parses `text` as JSON, or else returns it. Rejects invalid JSON that starts with `{`, `[` or `"`, a likely typo. */
export function parseValue(text: string, asText = false): unknown {
  if (asText) return text;
  try {
    return parseJson(text);
  } catch (cause) {
    if (!/^\s*[{["]/.test(text)) return text;
    throw new ArgumentError(`${getErrorMessage(cause)}; --text sends it as a string`, { cause });
  }
}

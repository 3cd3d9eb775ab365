/** Control characters except tab and line feed, bidirectional controls, and other characters with no glyph. */
const INVISIBLE_CHARACTER = /((?![\t\n])[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}\u200b\u2060\ufeff])/gu;
/** Bounds the elements of one text. */
const MAX_MARKERS = 2000;

const formatHex = (character: string): string => character.charCodeAt(0).toString(16).padStart(4, '0');

export const escapeInvisible = (text: string): string =>
  text.replace(INVISIBLE_CHARACTER, (character) => `\\u${formatHex(character)}`);

/**
 * Returns nodes whose text is exactly `text`. Each invisible character is in a marker that shows its code point and
 * confines its effect on the text direction. Beyond `MAX_MARKERS` of them, they are escaped instead.
 */
export function createTextNodes(text: string): (Node | string)[] {
  const parts = text.split(INVISIBLE_CHARACTER, 2 * MAX_MARKERS + 2);
  if (parts.length > 2 * MAX_MARKERS + 1) return [escapeInvisible(text)];
  return parts.map((part, index) => {
    if (index % 2 === 0) return part;
    const marker = Object.assign(document.createElement('span'), { className: 'marker', textContent: part });
    marker.dataset.code = `U+${formatHex(part).toUpperCase()}`;
    return marker;
  });
}

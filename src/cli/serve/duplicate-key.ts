import JSON5 from 'json5';

const TOKEN = /(?<comment>\/\/.*|\/\*[\s\S]*?\*\/)|(["'])(?:(?!\2)[^\\]|\\[\s\S])*\2|[{}:]|[^\s"'/{}[\]:,]+/g;

/** Finds the first duplicate key of any object in `text`, which is valid JSON5. json5 silently keeps the last value. */
export function findDuplicateKey(text: string): { key: string; line: number } | undefined {
  const objects: Set<string>[] = [];
  let previous = '';
  for (const { 0: token, index, groups } of text.matchAll(TOKEN)) {
    if (groups?.comment) continue;
    if (token === '{') objects.push(new Set());
    else if (token === '}') objects.pop();
    else if (token === ':') {
      const [key] = Object.keys(JSON5.parse(`{${previous}:0}`));
      const keys = objects[objects.length - 1];
      if (keys.has(key)) return { key, line: text.slice(0, index).split('\n').length };
      keys.add(key);
    }
    previous = token;
  }
  return undefined;
}

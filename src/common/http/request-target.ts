import type { IncomingMessage } from 'node:http';

export function parseRequestTarget({ url = '' }: Pick<IncomingMessage, 'url'>): {
  path: string;
  query: URLSearchParams;
} {
  const [path] = url.split('?', 1);
  // A token has no spaces, so `+` in an unescaped base64 token is a literal plus sign.
  return { path, query: new URLSearchParams(url.slice(path.length).replaceAll('+', '%2B')) };
}

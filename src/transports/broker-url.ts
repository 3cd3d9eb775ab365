import { ArgumentError } from '../common/errors.js';

/** Validates a broker URL and decodes its credentials. Errors omit `text`, which may contain a password. */
export function parseBrokerUrl(
  broker: string,
  text: string,
  scheme: string,
  tlsScheme: string,
  port: number,
): { url: URL; user: string; pass: string } {
  if (!(text.startsWith(`${scheme}://`) || text.startsWith(`${tlsScheme}://`)) || !URL.canParse(text)) {
    const examples = `${scheme}://host:${port} or ${tlsScheme}://user:password@host:${port}`;
    throw new ArgumentError(`A ${broker} URL must have the form ${examples}`);
  }
  const url = new URL(text);
  try {
    return { url, user: decodeURIComponent(url.username), pass: decodeURIComponent(url.password) };
  } catch {
    throw new ArgumentError(`A % in the user or password of a ${broker} URL must be encoded as %25`);
  }
}

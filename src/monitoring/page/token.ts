const STORAGE_KEY = 'hotrail-token';
const FETCH_TIMEOUT_MS = 5000;

export const getStoredToken = (): string => sessionStorage.getItem(STORAGE_KEY) ?? '';
export const storeToken = (token: string): void => sessionStorage.setItem(STORAGE_KEY, token);

/** Moves a token from `?token=` or `#token=` to this tab's storage, out of the address bar. Returns whether there was one. */
export function moveTokenFromUrl(): boolean {
  const parseToken = (part: string) => new URLSearchParams(part.slice(1).replaceAll('+', '%2B')).get('token');
  const token = parseToken(location.search) || parseToken(location.hash);
  if (!token) return false;
  storeToken(token);
  history.replaceState(null, '', location.pathname);
  return true;
}

/** Resolves `path` relative to the page, so that it also works under a reverse proxy's path prefix. */
export function fetchFromGateway(path: string, parameters: Record<string, string>): Promise<Response> {
  // The server reads `+` literally, so `URLSearchParams` would change the spaces in a value.
  const query = Object.entries({ ...parameters, token: getStoredToken() })
    .map(([key, value]) => `${key}=${encodeURIComponent(value)}`)
    .join('&');
  return fetch(`${path}?${query}`, { signal: AbortSignal.timeout(FETCH_TIMEOUT_MS) });
}

import { extname } from 'node:path';
import type { HttpResponse } from '../common/http/response.js';
import { requirePageFiles } from '../packaging/libraries.js';

const CONTENT_TYPES = new Map([
  ['.html', 'text/html; charset=utf-8'],
  ['.css', 'text/css; charset=utf-8'],
  ['.js', 'text/javascript; charset=utf-8'],
  ['.svg', 'image/svg+xml'],
]);

/** Returns the live page's files by URL path, so that a request's path never reaches the file system. */
export async function readPageFiles(): Promise<Map<string, HttpResponse>> {
  const files = new Map<string, HttpResponse>();
  for (const [name, body] of Object.entries(requirePageFiles())) {
    const contentType = CONTENT_TYPES.get(extname(name));
    if (!contentType) continue;
    files.set(name === 'index.html' ? '/' : `/${name}`, { contentType, body });
  }
  return files;
}

import { brotliDecompressSync, constants, gunzipSync, inflateSync, zstdDecompressSync } from 'node:zlib';
import { getErrorCode, getErrorMessage } from '../../common/errors.js';
import { describeValue } from '../../common/validation.js';
import { createBodySizeError, HttpRequestError } from './errors.js';

type Decompress = (bytes: Buffer, options: object) => unknown;

/** What zlib's functions return with the option `info`. */
interface DecompressResult {
  buffer: Buffer;
  engine: { bytesWritten: number };
}

/** 8 MiB, the largest window that zstd may use as an HTTP content coding. */
const ZSTD_PARAMS = { [constants.ZSTD_d_windowLogMax]: 23 };

const DECOMPRESSORS = new Map<string, Decompress>([
  ['gzip', gunzipSync],
  ['x-gzip', gunzipSync],
  ['deflate', inflateSync],
  ['br', brotliDecompressSync],
  ['zstd', (bytes, options) => zstdDecompressSync(bytes, { ...options, params: ZSTD_PARAMS })],
]);

/** Recognizes a compressed file that was sent with no Content-Encoding. JSON cannot begin with either signature. */
function detectEncoding(bytes: Buffer): string | undefined {
  if (bytes[0] === 0x1f && bytes[1] === 0x8b) return 'gzip';
  return bytes[0] === 0x28 && bytes[1] === 0xb5 ? 'zstd' : undefined;
}

/** It is synchronous so that only one expanded body, of at most `maxBodyBytes`, exists at a time. */
export function decompressBody(bytes: Buffer, contentEncoding: string | undefined, maxBodyBytes: number): Buffer {
  const encoding = contentEncoding?.toLowerCase() || detectEncoding(bytes);
  if (encoding === undefined || encoding === 'identity') return bytes;
  const decompress = DECOMPRESSORS.get(encoding);
  if (decompress === undefined) {
    const message = `Content-Encoding must be gzip, zstd, br or deflate, not ${describeValue(contentEncoding)}`;
    throw new HttpRequestError('encoding', message);
  }
  try {
    const { buffer, engine } = decompress(bytes, { maxOutputLength: maxBodyBytes, info: true }) as DecompressResult;
    if (engine.bytesWritten === bytes.length) return buffer;
    throw new Error(`${bytes.length - engine.bytesWritten} bytes follow the compressed data`);
  } catch (cause) {
    if (getErrorCode(cause) === 'ERR_BUFFER_TOO_LARGE')
      throw createBodySizeError(maxBodyBytes, 'The decompressed body');
    throw new HttpRequestError('malformed', `The body is not valid ${encoding}: ${getErrorMessage(cause)}`, { cause });
  }
}

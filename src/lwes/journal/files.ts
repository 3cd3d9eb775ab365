import { type FileHandle, lstat, open, rename } from 'node:fs/promises';
import { extname } from 'node:path';
import { gzipSync } from 'node:zlib';
import { getErrorCode } from '../../common/errors.js';

const toSeconds = (ms: number) => Math.floor(ms / 1000);

/** Manages a journal's active file, and renames it on rotation. It never overwrites a file. */
export class JournalFiles {
  readonly #path: string;
  readonly #gzip: boolean;
  #activeFile: FileHandle | undefined;
  #openedAt = 0;
  #lastName = { stem: '', part: 0 };

  constructor(path: string, gzip: boolean) {
    this.#path = path;
    this.#gzip = gzip;
  }

  async open(): Promise<FileHandle> {
    this.#activeFile = await open(this.#path, 'wx');
    this.#openedAt = Date.now();
    // The gzip tools reject a file of zero bytes.
    if (this.#gzip) await this.#activeFile.writeFile(gzipSync(''));
    return this.#activeFile;
  }

  async append(bytes: Uint8Array): Promise<void> {
    await (this.#activeFile ?? (await this.open())).writeFile(bytes);
  }

  /** Rotates the active file that a killed writer left. Returns its new path. */
  async finishOrphanedFile(): Promise<string | undefined> {
    const pathStats = await lstat(this.#path).catch(() => undefined);
    if (!pathStats?.isFile()) return undefined;
    return this.#rename(Math.min(pathStats.birthtimeMs || pathStats.mtimeMs, pathStats.mtimeMs), pathStats.mtimeMs);
  }

  /** Closes and renames the active file. Returns its new path, or undefined if another process has moved it. */
  async finish(): Promise<string | undefined> {
    const handleStats = await this.#activeFile?.stat();
    await this.close();
    const pathStats = await lstat(this.#path).catch(() => undefined);
    return handleStats && pathStats?.ino === handleStats.ino ? this.#rename(this.#openedAt, Date.now()) : undefined;
  }

  async close(): Promise<void> {
    const activeFile = this.#activeFile;
    this.#activeFile = undefined;
    try {
      await activeFile?.datasync();
    } finally {
      await activeFile?.close();
    }
  }

  async #rename(openedAt: number, closedAt: number): Promise<string> {
    const extension = extname(this.#path);
    const stamp = new Date(closedAt).toISOString().replace(/\D/g, '').slice(0, 14);
    const base = this.#path.slice(0, this.#path.length - extension.length);
    const stem = `${base}.${stamp}.${toSeconds(openedAt)}.${toSeconds(closedAt)}`;
    for (let part = stem === this.#lastName.stem ? this.#lastName.part + 1 : 1; ; part++) {
      const name = `${stem}${part > 1 ? `.part${String(part).padStart(4, '0')}` : ''}${extension}`;
      try {
        // `rename` overwrites its target, so create the target exclusively first.
        await (await open(name, 'wx')).close();
      } catch (error) {
        if (getErrorCode(error) === 'EEXIST') continue;
        throw error;
      }
      await rename(this.#path, name);
      this.#lastName = { stem, part };
      return name;
    }
  }
}

// lmdb has a `backup` of its own, but it aborts the process when the worker thread that called it is terminated.
import { closeSync, constants, openSync, readSync } from 'node:fs';
import { copyFile, open } from 'node:fs/promises';
import type { RootDatabase } from 'lmdb';

/** The pages at the start of the file that point to the current state. They are the only live pages that lmdb overwrites. */
const META_PAGE_COUNT = 2;

type Environment = Pick<RootDatabase, 'resetReadTxn' | 'useReadTransaction' | 'getStats'>;

/**
 * One committed state of an lmdb file: its meta pages, and a read transaction that keeps later commits from reusing any page
 * that they reach. Construct it while no commit is in progress.
 */
export class PinnedState implements Disposable {
  private readonly metaPages: Buffer;
  private readonly transaction: { done(): void };

  constructor(
    environment: Environment,
    readonly path: string,
    private readonly onRelease?: () => void,
  ) {
    environment.resetReadTxn();
    this.metaPages = Buffer.alloc(META_PAGE_COUNT * (environment.getStats() as { pageSize: number }).pageSize);
    using cleanup = new DisposableStack();
    readSync(cleanup.adopt(openSync(path, 'r'), closeSync), this.metaPages);
    this.transaction = environment.useReadTransaction();
  }

  /** Writes this state to the new file `path`, with the permissions of the original, and syncs it. */
  async copyTo(path: string): Promise<void> {
    await copyFile(this.path, path, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
    await using file = await open(path, 'r+');
    await file.writeFile(this.metaPages);
    await file.sync();
  }

  [Symbol.dispose](): void {
    this.onRelease?.();
    this.transaction.done();
  }
}

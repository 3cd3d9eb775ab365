import { execFileSync } from 'node:child_process';
import { closeSync, linkSync, mkdtempSync, readdirSync, rmSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';
import { hasReader, openFifo } from './files.js';

const PREFIX = 'run-';
const LOCK = 'lock';
const SPARE_FIFO_COUNT = 64;

/**
 * The private directory of a running router. Node cannot create a FIFO, so it contains spare FIFOs, created in batches
 * by `mkfifo`. One FIFO is kept open for reading as a lock, which the kernel releases when the process exits.
 */
export class Workspace {
  private readonly path: string;
  private spares: string[] = [];
  private lockFd: number | undefined = undefined;

  constructor(private readonly parent: string) {
    this.path = mkdtempSync(join(parent, PREFIX));
  }

  /** Returns true if no other router is running. Of two concurrent callers, at least one detects the other. */
  tryLock(): boolean {
    this.createFifo(join(this.path, LOCK));
    this.lockFd = openFifo(join(this.path, LOCK), 'read');
    const others = readdirSync(this.parent)
      .filter((name) => name.startsWith(PREFIX))
      .map((name) => join(this.parent, name))
      .filter((path) => path !== this.path);
    if (others.some((path) => hasReader(join(path, LOCK)))) return false;
    for (const path of others) rmSync(path, { recursive: true, force: true, maxRetries: 3, retryDelay: 10 });
    return true;
  }

  /** Creates a FIFO with mode 0o600. Throws if `path` exists. */
  createFifo(path: string): void {
    if (this.spares.length === 0) {
      const names = Array.from({ length: SPARE_FIFO_COUNT }, (_, index) => `spare-${index}`);
      execFileSync('mkfifo', ['-m', '600', ...names], { cwd: this.path, stdio: ['ignore', 'ignore', 'pipe'] });
      this.spares = names;
    }
    const spare = join(this.path, this.spares[0]);
    linkSync(spare, path);
    this.spares.shift();
    unlinkSync(spare);
  }

  close(): void {
    rmSync(this.path, { recursive: true, force: true });
    if (this.lockFd !== undefined) closeSync(this.lockFd);
  }
}

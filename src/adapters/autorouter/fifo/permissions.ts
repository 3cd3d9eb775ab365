import { spawnSync } from 'node:child_process';
import { type BigIntStats, chmodSync, fchmodSync, fchownSync, lchownSync, mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { ArgumentError } from '../../../common/errors.js';
import { checkInteger, createArgumentError, describeValue } from '../../../common/validation.js';
import { AutoRouterError } from '../errors.js';
import { isOwnedByProcess, statPath } from './files.js';

const STICKY = 0o1000;
const SAME_OWNER = -1;

function resolveGroupId(group: unknown): number {
  if (typeof group !== 'string') return checkInteger('group', group, 0, 2 ** 32 - 2);
  if (/^\d+$/.test(group)) return resolveGroupId(Number(group));
  const [command, ...query] =
    process.platform === 'darwin' ? ['dscacheutil', '-q', 'group', '-a', 'name'] : ['getent', '--', 'group'];
  const { stdout } = spawnSync(command, [...query, group], { encoding: 'utf8' });
  const id = /^(?:[^:\n]*:[^:\n]*:|gid: )(\d+)/m.exec(stdout ?? '')?.[1];
  if (id === undefined) throw createArgumentError('group', 'the name or id of an existing group', group);
  return Number(id);
}

/** The mode and group of the FIFOs, applied regardless of the umask. */
export class Permissions {
  private readonly mode: number;
  private readonly gid: number | undefined;

  constructor(mode: number | undefined, group: number | string | undefined) {
    this.gid = group === undefined ? undefined : resolveGroupId(group);
    this.mode = mode ?? (group === undefined ? 0o600 : 0o660);
    if (!Number.isInteger(this.mode) || (this.mode & ~0o066) !== 0o600) {
      const formattedMode = Number.isInteger(mode) ? `0o${this.mode.toString(8)}` : describeValue(mode);
      throw new ArgumentError(`mode must be 0o600 plus any bits of 0o066, such as 0o660, not ${formattedMode}`);
    }
  }

  applyTo(fifo: number): void {
    if (this.gid !== undefined) fchownSync(fifo, SAME_OWNER, this.gid);
    fchmodSync(fifo, this.mode);
  }

  /** Creates a directory that the FIFOs' users can traverse. An existing directory is not changed. */
  createDirectory(path: string): void {
    if (statPath(path)) return;
    mkdirSync(dirname(path), { recursive: true });
    mkdirSync(path, { recursive: true, mode: 0o700 });
    if (this.gid !== undefined) lchownSync(path, SAME_OWNER, this.gid);
    chmodSync(path, 0o700 | (this.mode & 0o060 ? 0o050 : 0) | (this.mode & 0o006 ? 0o005 : 0));
  }

  /** Limits write access to the input FIFO's writers, because a FIFO in `path` receives the messages for its name. */
  restrictClientDirectory(path: string, stats: BigIntStats): void {
    const writeBits = this.mode & 0o022;
    if (!isOwnedByProcess(stats)) {
      if (writeBits === 0) throw new AutoRouterError(`${path} belongs to another user, and the FIFOs are private`);
    } else if (writeBits === 0) {
      chmodSync(path, Number(stats.mode) & 0o755);
    } else {
      if (this.gid !== undefined) lchownSync(path, SAME_OWNER, this.gid);
      chmodSync(path, STICKY | 0o700 | (writeBits << 1) | writeBits | (writeBits >> 1));
    }
  }
}

import { closeSync, mkdirSync, readdirSync, readlinkSync, renameSync, rmdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { getErrorCode } from '../../../common/errors.js';
import { AutoRouterError } from '../errors.js';
import { hasReader, isOwnedByProcess, openFifo, readFirstCharacter, statDescriptor, statPath } from './files.js';
import type { Permissions } from './permissions.js';
import { Workspace } from './workspace.js';

/** The suffix is the version of the directory's layout. No client's FIFO name can start with a dot. */
const STATE_DIRECTORY = '.hotrail-1';
const OWNER_LINK_PREFIX = 'owner-';
const LOCK_ATTEMPTS = 8;

/** The file name of a script client's FIFO. */
export const getFifoName = (clientName: string): string => clientName.replace(/[.#]/g, '_');

async function acquireLock(root: string, inputPath: string): Promise<Workspace> {
  const statePath = join(root, STATE_DIRECTORY);
  for (let attempt = 0; attempt < LOCK_ATTEMPTS && !hasReader(inputPath); attempt++) {
    if (!statPath(statePath)) mkdirSync(statePath, { recursive: true, mode: 0o700 });
    const stats = statPath(statePath);
    if (!stats?.isDirectory() || !isOwnedByProcess(stats))
      throw new AutoRouterError(`${statePath} must be a directory owned by this user`);
    const workspace = new Workspace(statePath);
    try {
      if (workspace.tryLock()) return workspace;
    } catch (error) {
      // A router that acquired the lock concurrently deletes the other workspaces.
      if (attempt === LOCK_ATTEMPTS - 1) {
        workspace.close();
        throw error;
      }
    }
    workspace.close();
    await sleep(Math.random() * 50);
  }
  throw new AutoRouterError(`Another router is running in ${root}; stop it, or choose another directory`);
}

/** The FIFO directory, which one router locks exclusively. */
export class FifoDirectory {
  readonly inputPath: string;
  private readonly statePath: string;
  /** The directory in which HyperScript clients create their FIFOs. */
  private readonly clientDirectory: string;

  static async open(root: string, routerName: string, permissions: Permissions): Promise<FifoDirectory> {
    permissions.createDirectory(root);
    return new FifoDirectory(root, routerName, permissions, await acquireLock(root, join(root, routerName)));
  }

  private constructor(
    private readonly root: string,
    routerName: string,
    private readonly permissions: Permissions,
    private readonly workspace: Workspace,
  ) {
    this.inputPath = join(root, routerName);
    this.statePath = join(root, STATE_DIRECTORY);
    this.clientDirectory = join(root, `.${routerName}`);
  }

  /** Renames the regular file that `echo` creates at `inputPath` while no router runs, which would block the start. */
  archiveMissedMessages(report: (error: Error) => void): void {
    if (!statPath(this.inputPath)?.isFile() || readFirstCharacter(this.inputPath) !== '|') return;
    const path = `${this.inputPath}.missed-${Date.now()}`;
    renameSync(this.inputPath, path);
    report(new AutoRouterError(`Messages were written while no router was running, and are not routed; see ${path}`));
  }

  createClientDirectory(): void {
    this.permissions.createDirectory(this.clientDirectory);
    const stats = statPath(this.clientDirectory);
    if (!stats?.isDirectory())
      throw new AutoRouterError(`${this.clientDirectory} must be a directory, not a link or a file`);
    this.permissions.restrictClientDirectory(this.clientDirectory, stats);
  }

  /** Returns a HyperScript client's FIFO path, or undefined if `clientDirectory` is missing or is a symbolic link. */
  getHyperScriptPath(name: string): string | undefined {
    return statPath(this.clientDirectory)?.isDirectory() ? join(this.clientDirectory, name) : undefined;
  }

  getLinePath(name: string): string {
    return join(this.root, getFifoName(name));
  }

  /** Opens the FIFO at `path`, creating it if necessary. Written data stays in the pipe while it is open. */
  openOrCreateFifo(path: string, access: 'read' | 'both'): number {
    if (!statPath(path)) this.workspace.createFifo(path);
    const fd = openFifo(path, access);
    try {
      if (!isOwnedByProcess(statDescriptor(fd))) throw new AutoRouterError(`${path} belongs to another user`);
      this.permissions.applyTo(fd);
      return fd;
    } catch (error) {
      closeSync(fd);
      throw error;
    }
  }

  /**
   * Records `name` as the owner of its FIFO, because several names map to one file. The record is on disk for crash
   * recovery, as a symbolic link, which is created atomically. The link is never followed.
   */
  claimFifo(name: string): void {
    const [path, linkPath] = [this.getLinePath(name), this.getOwnerLinkPath(name)];
    if (path === this.inputPath) throw new AutoRouterError(`${path} is the router's own FIFO`);
    const owner = statPath(linkPath) && readlinkSync(linkPath);
    if (owner === undefined) symlinkSync(name, linkPath);
    else if (owner !== name) throw new AutoRouterError(`${name} cannot use ${path}, which belongs to ${owner}`);
  }

  releaseFifo(name: string): void {
    rmSync(this.getOwnerLinkPath(name), { force: true });
  }

  /** The names that have claimed a FIFO. */
  listOwners(): string[] {
    const linkNames = readdirSync(this.statePath).filter((file) => file.startsWith(OWNER_LINK_PREFIX));
    return linkNames.map((linkPath) => readlinkSync(join(this.statePath, linkPath)));
  }

  close(): void {
    this.workspace.close();
    try {
      rmdirSync(this.statePath);
    } catch (error) {
      if (getErrorCode(error) !== 'ENOTEMPTY' && getErrorCode(error) !== 'ENOENT') throw error;
    }
  }

  private getOwnerLinkPath(name: string): string {
    return join(this.statePath, OWNER_LINK_PREFIX + getFifoName(name));
  }
}

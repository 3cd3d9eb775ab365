import { TransportError } from '../errors.js';
import { CommandError, createClusterError, hasReplyCode, isUnknownCommand } from './errors.js';

export type Argument = string | number | Buffer;
export type Call = <Reply>(command: string, args: Argument[]) => Promise<Reply>;
export type RoleCommand = readonly [command: 'hello' | 'role', args: Argument[]];
/** The fields of INFO. It is empty where the command is disabled or denied. */
export type ServerInfo = Readonly<Record<string, string | undefined>>;

export interface Handshake {
  readonly info: ServerInfo;
  /** Undefined if the server accepts neither HELLO nor ROLE. */
  readonly roleCommand: RoleCommand | undefined;
}

export const createReplicaError = (): TransportError => new TransportError('the server is a replica, not a primary');

/** Maps an error reply to undefined. A connection error is rethrown. */
export function ignoreErrorReply(error: unknown): undefined {
  if (!(error instanceof CommandError)) throw error;
}

export async function readServerInfo(call: Call): Promise<ServerInfo> {
  const text = (await call<Buffer>('info', []).catch(ignoreErrorReply))?.toString() ?? '';
  return Object.fromEntries(text.matchAll(/^(\w+):(.*)$/gm).map(([, name, value]) => [name, value]));
}

function getHelloField(reply: unknown[], name: string): string | undefined {
  for (let index = 0; index < reply.length; index += 2) {
    if (String(reply[index]) === name) return String(reply[index + 1]);
  }
  return undefined;
}

export function isReplicaReply([command]: RoleCommand, reply: unknown[]): boolean {
  const role = command === 'hello' ? getHelloField(reply, 'role') : String(reply[0]);
  return role === 'replica' || role === 'slave';
}

/** HELLO comes first because no ACL can deny it. */
async function verifyPrimary(call: Call, protocol: number): Promise<RoleCommand | undefined> {
  const candidates: RoleCommand[] = [
    ['hello', [protocol]],
    ['role', []],
  ];
  for (const candidate of candidates) {
    const reply = await call<unknown[]>(...candidate).catch(ignoreErrorReply);
    if (!reply) continue;
    if (candidate[0] === 'hello' && getHelloField(reply, 'mode') === 'cluster') throw createClusterError();
    if (isReplicaReply(candidate, reply)) throw createReplicaError();
    return candidate;
  }
  return undefined;
}

/** PING fails while the server loads its data set. A server that cannot save (MISCONF) still serves pub/sub. */
async function verifyAvailable(call: Call): Promise<void> {
  await call('ping', []).catch((error) => {
    if (!hasReplyCode(error, 'NOPERM', 'MISCONF') && !isUnknownCommand(error)) throw error;
  });
}

/** Rejects unless the connection is to an available, non-cluster primary and has selected `database`. */
export async function runHandshake(call: Call, database: number, protocol: number): Promise<Handshake> {
  const [roleCommand, info] = await Promise.all([
    verifyPrimary(call, protocol),
    readServerInfo(call),
    verifyAvailable(call),
  ]);
  if (info.cluster_enabled === '1') throw createClusterError();
  if (info.loading === '1') throw new TransportError('the server is loading its data set');
  if (info.role === 'slave') throw createReplicaError();
  // ioredis has sent SELECT too, but it stays on database 0 if that was rejected.
  if (database !== 0) {
    await call('select', [database]).catch((cause) => {
      throw new TransportError(`database ${database} cannot be selected: ${cause.message}`, { cause });
    });
  }
  return { info, roleCommand };
}

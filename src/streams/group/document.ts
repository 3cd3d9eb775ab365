import { type RangeSize, StreamError, type StreamLog } from '../../transports/stream-log.js';
import type { Offset } from '../offset.js';
import { STREAM_FORMAT_VERSION } from '../record.js';
import { type GroupState, resetPartitionState } from './state.js';

export interface GroupDocument {
  readonly state: GroupState;
  readonly revision: number;
}

export async function readGroup(log: StreamLog, stream: string, group: string): Promise<GroupDocument | undefined> {
  const document = await log.readDocument(group);
  if (document === undefined) return undefined;
  try {
    const state: GroupState = JSON.parse(document.text);
    if (state.version === STREAM_FORMAT_VERSION) return { state, revision: document.revision };
    throw new Error(`it has format ${state.version}, and this Hotrail reads format ${STREAM_FORMAT_VERSION}`);
  } catch (cause) {
    const message = `Group '${group}' of stream '${stream}' cannot be read: ${(cause as Error).message}`;
    throw new StreamError('ERR_STREAM_CORRUPT', stream, message, { cause });
  }
}

export async function listGroups(log: StreamLog, stream: string): Promise<Map<string, GroupState>> {
  const names = (await log.listDocuments()).sort();
  const documents = await Promise.all(names.map((group) => readGroup(log, stream, group)));
  return new Map(documents.flatMap((document, index) => (document ? [[names[index], document.state]] : [])));
}

/**
 * Writes the state that `update` returns, and repeats from a fresh read after a conflict. If `update` returns
 * `undefined`, nothing is written. Resolves with the stored document.
 */
export async function updateGroup(
  log: StreamLog,
  stream: string,
  group: string,
  update: (state: GroupState | undefined) => Promise<GroupState | undefined>,
): Promise<GroupDocument | undefined> {
  while (true) {
    const document = await readGroup(log, stream, group);
    const state = await update(document?.state);
    if (state === undefined) return document;
    const revision = await log.writeDocument(group, JSON.stringify(state), document?.revision ?? 0);
    if (revision !== undefined) return { state, revision };
  }
}

/** Moves an existing group to `start` in every partition, and forgets its failed attempts. */
export async function resetGroup(log: StreamLog, stream: string, group: string, start: Offset): Promise<void> {
  await updateGroup(log, stream, group, async (state) => {
    if (!state) throw new StreamError('ERR_STREAM_NOT_FOUND', stream, `Stream '${stream}' has no group '${group}'`);
    const partitions = state.partitions.map(({ owner }) => resetPartitionState(start, owner));
    return { ...state, epoch: state.epoch + 1, partitions };
  });
}

/** Returns how many messages are at or after `offset`, given the `size` of the records from its position on. */
export function countMessagesFrom({ messageCount, first }: RangeSize, [position, index]: Offset): number {
  return Math.max(0, messageCount - (first?.position === position ? index : 0));
}

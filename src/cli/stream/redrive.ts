import { ArgumentError, getErrorMessage } from '../../common/errors.js';
import type { Router, Stream, StreamMessage } from '../../index.js';
import { getPartition } from '../../streams/partitioner.js';
import { CommandRun } from '../run.js';
import { formatCount, printSummary, reportErrorOnce } from '../status.js';
import type { RedriveFlags } from './flags.js';
import { runWithStream } from './open.js';

/** The group of the dead-letter stream whose position records what has been redriven. */
const REDRIVE_GROUP = 'hotrail-redrive';

type AppendFunction = (deadLetter: StreamMessage) => Promise<void> | undefined;

const getOriginName = ({ headers }: StreamMessage): string | undefined => headers['hotrail-stream'];

function findKeyOfPartition(partition: number, partitionCount: number): number {
  let key = 0;
  while (getPartition(key, partitionCount) !== partition) key++;
  return key;
}

/**
 * Returns a function that appends a dead letter, without its `hotrail-*` headers, to the stream `name`. If `backlogBytes`
 * could fill that stream, it flushes each one: a stream that fills during a run of unacknowledged appends would store
 * some of them, which the next redrive would repeat.
 */
async function openOrigin(router: Router, name: string, backlogBytes: number): Promise<AppendFunction> {
  const origin = await router.openStream(name, { create: false });
  const { key, partitions, byteCount, maxBytes, overflow } = await origin.getInfo();
  const canFill = overflow === 'error' && byteCount + backlogBytes > maxBytes;
  let partition = 0;
  if (key === true) {
    // The application's key function is not stored, so this one selects the partition that it had selected.
    const keys = Array.from({ length: partitions }, (_, index) => findKeyOfPartition(index, partitions));
    await router.openStream(name, { create: false, key: () => keys[partition % partitions] });
  }
  return ({ topic, value, timestamp, type, headers }) => {
    partition = Number(headers['hotrail-partition']);
    const originalHeaders = Object.entries(headers).filter(([header]) => !header.startsWith('hotrail-'));
    origin.publish(topic, value, { timestamp, type, headers: Object.fromEntries(originalHeaders) });
    return canFill ? origin.flush() : undefined;
  };
}

/** Returns false for an empty stream. Throws if it has only other messages, where a group would hold back retention. */
async function hasDeadLetters(stream: Stream, signal: AbortSignal): Promise<boolean> {
  let isEmpty = true;
  for await (const message of stream.read('*', { signal })) {
    if (getOriginName(message) !== undefined) return true;
    isEmpty = false;
  }
  if (isEmpty || signal.aborted) return false;
  throw new ArgumentError(`Stream '${stream.name}' has no dead letters: no message has a hotrail-stream header`);
}

export async function runRedrive(name: string, flags: RedriveFlags): Promise<void> {
  const run = new CommandRun(flags);
  const origins = new Map<string, AppendFunction>();
  let redrivenCount = 0;

  /** The next iteration acknowledges a dead letter once its copy is durable. A throw leaves it unacknowledged. */
  async function redriveMessages(stream: Stream, router: Router): Promise<void> {
    const { byteCount } = await stream.getInfo();
    for await (const message of stream.subscribe('*', { group: REDRIVE_GROUP, follow: false, signal: run.signal })) {
      const originName = getOriginName(message);
      if (originName === undefined) {
        reportErrorOnce(`Skipped message ${message.id}, which has no hotrail-stream header`);
        continue;
      }
      try {
        const append = origins.get(originName) ?? (await openOrigin(router, originName, byteCount));
        origins.set(originName, append);
        await append(message);
      } catch (error) {
        return reportErrorOnce(`Stopped before dead letter ${message.id}: ${getErrorMessage(error)}`);
      }
      redrivenCount++;
      run.reserveEvents(1);
    }
  }

  await runWithStream(name, flags, run, async (stream, router) => {
    if (!(await hasDeadLetters(stream, run.signal))) return;
    // After a stop, `router.close()` waits for the unconfirmed appends, up to --timeout.
    await Promise.race([redriveMessages(stream, router), run.stopped]);
  });
  await printSummary(`Redrove ${formatCount(redrivenCount, 'dead letter')}`, { redriven: redrivenCount });
  run.setExitCodeIfInterrupted();
}

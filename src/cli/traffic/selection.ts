import type { EventDispatcher } from '../../channels/lwes/event-dispatcher.js';
import { openFilteredQueue } from '../../channels/lwes/filtered-queue.js';
import { takeRecords } from '../../channels/lwes/record-backlog.js';
import { ArgumentError, LimitError } from '../../common/errors.js';
import type { EventQueue } from '../../common/event-queue.js';
import { createArgumentError } from '../../common/validation.js';
import type { Format } from '../../engine/kernels/lwes.js';
import { RECEIPT_KEYS } from '../../engine/kernels/lwes-types.js';
import { getRecordLength } from '../../engine/kernels/record.js';
import { PatternError } from '../../filters/errors.js';
import type { CompiledFilters, Filter } from '../../filters/types.js';
import { reportErrorOnce } from '../status.js';
import type { SelectionFlags } from './flags.js';

const MATCH_ALL = '(?s).*';

const splitList = (text = '') =>
  text
    .split(',')
    .map((key) => key.trim())
    .filter(Boolean);

/** Converts the selection flags to the `requests` and `filters` of a gateway config. */
export function createSelectionConfig(flags: SelectionFlags): { requests: Map<string, string[]>; filters: Filter[] } {
  const { event = [''], name, filter = [], attributes } = flags;
  const requests = new Map<string, string[]>();
  for (const text of event) {
    const [, eventName, eventAttributes = attributes] = /^([^=]*)(?:=(.*))?$/s.exec(text) as string[];
    const lists = [requests.get(eventName), splitList(eventAttributes)].filter((list) => list !== undefined);
    // A repeated event name gets the union of its lists. An empty list selects all attributes.
    requests.set(eventName, lists.some((list) => list.length === 0) ? [] : [...new Set(lists.flat())]);
  }
  const filters = filter.map(([attribute, value]) => ({ name: MATCH_ALL, attribute, value }));
  // A filter must name an attribute, and every event that was received has this one.
  if (name !== undefined) filters.push({ name, attribute: RECEIPT_KEYS[2], value: MATCH_ALL });
  return { requests, filters };
}

async function compileFilters(filters: Filter[]): Promise<CompiledFilters> {
  if (filters.length === 0) return { tables: [] };
  const { FilterCompiler } = await import('../../filters/compiler.js');
  return new FilterCompiler().compile(filters).catch((cause) => {
    if (!(cause instanceof PatternError || cause instanceof LimitError || cause instanceof ArgumentError)) throw cause;
    const message = cause.message.replace(/filters\[(\d+)\]\.(name|value)/, (_: string, index: string, key: string) =>
      key === 'name' ? '--name' : `--filter ${filters[Number(index)].attribute}`,
    );
    throw new ArgumentError(message, { cause });
  });
}

/** Returns the first `maxCount` records of a batch, or all if there are fewer. */
export function sliceRecords(records: Buffer, maxCount: number): { bytes: Buffer; count: number } {
  let end = 0;
  let count = 0;
  for (; end < records.length && count < maxCount; count++) end += getRecordLength(records, end);
  return { bytes: records.subarray(0, end), count };
}

/** Filters events by the selection flags. */
export class Selection {
  /** The number of events dropped because a filter on a worker thread failed. */
  uncheckedCount = 0;

  private constructor(
    readonly requests: Map<string, string[]>,
    private readonly filters: CompiledFilters,
    private readonly selectsAll: boolean,
  ) {}

  static async create(flags: SelectionFlags): Promise<Selection> {
    const { requests, filters } = createSelectionConfig(flags);
    return new Selection(requests, await compileFilters(filters), filters.length === 0 && requests.has(''));
  }

  /** For `record` and `replay`, which do not modify datagrams and so cannot select attributes. */
  static createForWholeEvents(flags: SelectionFlags): Promise<Selection> {
    const partial = flags.event?.find((text) => text.includes('='));
    if (partial) throw createArgumentError('--event', 'a name with no attribute list in this command', partial);
    return Selection.create(flags);
  }

  openQueue(dispatcher: EventDispatcher, format: Format, onEvents: (queue: EventQueue) => void): EventQueue {
    const queue: EventQueue = openFilteredQueue(dispatcher, this.filters, {
      requests: this.requests,
      format,
      onEvents: () => onEvents(queue),
      onFailure: (error, lostCount) => {
        this.uncheckedCount += lostCount;
        reportErrorOnce(`Dropping events that could not be filtered: ${error.message}`);
      },
    });
    return queue;
  }

  /** With no selection flags, malformed datagrams are included. `records` is valid until the source's next read. */
  forwardRecords(
    dispatcher: EventDispatcher,
    onRecords: (records: Buffer) => void,
  ): Pick<EventQueue, 'waitForPending'> {
    if (!this.selectsAll) return this.openQueue(dispatcher, 'records', (queue) => onRecords(takeRecords(queue)));
    dispatcher.batchListeners.add((batch, length) => {
      onRecords(batch.subarray(0, length));
      return true;
    });
    return { waitForPending: async () => {} };
  }
}

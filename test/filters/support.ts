import { REPORT_LENGTH } from '#internal/engine/kernels/lwes.js';
import { getRecordLength, HEADER_BYTES, packBatch } from '#internal/engine/kernels/record.js';
import { defaultEngine } from '#internal/engine/load.js';

/** An event named `E` with one string, `v`. */
const PREFIX = Buffer.from('\x01E\x00\x01\x01v\x05', 'latin1');

export function createBatch(texts: string[]): Buffer {
  return packBatch(
    texts.map((text) => {
      const bytes = Buffer.from(text);
      return Buffer.concat([PREFIX, Buffer.of(bytes.length >> 8, bytes.length & 255), bytes]);
    }),
  );
}

export function readTexts(batch: Buffer): string[] {
  const texts = [];
  for (let offset = 0; offset < batch.length; offset += getRecordLength(batch, offset)) {
    texts.push(
      batch.toString('utf8', offset + HEADER_BYTES + PREFIX.length + 2, offset + getRecordLength(batch, offset)),
    );
  }
  return texts;
}

export const createValueFilters = (value: string) => [{ name: 'E', attribute: 'v', value }];

/** Returns the texts that match the compiled filters on the engine under test. */
export async function filterTexts({ tables, slow }, texts: string[]): Promise<string[]> {
  const selector = defaultEngine.lwes.createSelector();
  selector.add(1, { requests: new Map([['', []]]), filters: tables, format: 'records' });
  const batch = createBatch(texts);
  const updates = new Int32Array(3);
  if (selector.run(batch, batch.length, new Int32Array(REPORT_LENGTH), updates) === 0) return [];
  const records = Buffer.alloc(updates[2]);
  selector.takeEvents(1, updates[1], records, 0);
  return readTexts(slow ? await slow.filterBatch(records) : records);
}

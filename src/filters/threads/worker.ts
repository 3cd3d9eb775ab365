import { createContext, Script } from 'node:vm';
import { BoundedCache } from '../../common/bounded-cache.js';
import { asBuffer } from '../../common/bytes.js';
import { getErrorCode } from '../../common/errors.js';
import { getRecordLength } from '../../engine/kernels/record.js';
import { readFilterTexts } from '../../engine/pure/lwes/filter-text.js';
import { createLinearMatcher, type LinearMatcher } from '../automata/linear.js';
import { buildPrefilter, buildTable } from '../automata/table.js';
import { PatternRejection } from '../java/tree.js';
import type { JobResult, Jobs } from './jobs.js';

const CACHE_BYTES = 64 * 2 ** 20;
/** A match job starts no further event after this time, so that it does not starve other clients. */
const TIME_SLICE_MS = 10;

const matchers = new BoundedCache<LinearMatcher>(CACHE_BYTES);
// A script timeout is the only way to interrupt running code without terminating the thread.
const context = createContext({});
const script = new Script('work()');

function runWithTimeout<Output>(timeoutMs: number, work: () => Output): JobResult<Output> {
  const start = performance.now();
  const getElapsedMs = () => performance.now() - start;
  context.work = work;
  try {
    const output = script.runInContext(context, { timeout: Math.max(1, Math.ceil(timeoutMs)) });
    return { outcome: 'done', output, elapsedMs: getElapsedMs() };
  } catch (error) {
    if (error instanceof PatternRejection)
      return { outcome: 'rejected', reason: error.message, elapsedMs: getElapsedMs() };
    if (getErrorCode(error) !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    return { outcome: 'timeout', elapsedMs: getElapsedMs() };
  } finally {
    context.work = undefined;
  }
}

/** A matcher is removed from the cache while it runs, so that one interrupted during a state update is never reused. */
function matchesAnyText(pattern: string | undefined, texts: string[]): boolean {
  if (pattern === undefined) return texts.length > 0;
  const matcher = matchers.get(pattern) ?? createLinearMatcher(pattern);
  matchers.delete(pattern);
  const matched = texts.some(matcher.matches);
  matchers.set(pattern, matcher, matcher.sizeBytes);
  return matched;
}

export const compileTable: Jobs['compileTable'] = ({ pattern, maxStates, timeoutMs }) =>
  runWithTimeout(timeoutMs, () => buildTable(pattern, maxStates));

export const compilePrefilter: Jobs['compilePrefilter'] = ({ pattern, maxStates, timeoutMs }) =>
  runWithTimeout(timeoutMs, () => buildPrefilter(pattern, maxStates));

export const validatePattern: Jobs['validatePattern'] = ({ pattern, timeoutMs }) =>
  runWithTimeout(timeoutMs, () => void createLinearMatcher(pattern));

export const matchRecords: Jobs['matchRecords'] = ({ checks, records, timeoutMs }) => {
  const batch = asBuffer(records);
  const passesChecks = (offset: number) =>
    checks.every(({ name, attribute, value }) => {
      const texts = readFilterTexts(batch, offset, attribute);
      return texts !== undefined && matchesAnyText(name, [texts.name]) && matchesAnyText(value, texts.values);
    });

  // One push per event, so that a timeout cannot leave a partial result.
  const results: boolean[] = [];
  const deadline = performance.now() + TIME_SLICE_MS;
  const { outcome, elapsedMs } = runWithTimeout(timeoutMs, () => {
    for (let offset = 0; hasCompleteRecord(batch, offset); offset += getRecordLength(batch, offset)) {
      results.push(passesChecks(offset));
      if (performance.now() > deadline) break;
    }
  });
  if (outcome === 'timeout' && results.length === 0) return { outcome, elapsedMs };

  let processedBytes = 0;
  let matchedBytes = 0;
  for (const passed of results) {
    const end = processedBytes + getRecordLength(batch, processedBytes);
    if (passed) matchedBytes += batch.copy(batch, matchedBytes, processedBytes, end);
    processedBytes = end;
  }
  const matchedRecords = new Uint8Array(batch.subarray(0, matchedBytes));
  return { outcome: 'done', output: { processedBytes, matchedRecords }, elapsedMs };
};

const hasCompleteRecord = (batch: Buffer, offset: number) =>
  offset + 2 <= batch.length && offset + getRecordLength(batch, offset) <= batch.length;

import type { Dfa } from '../../kernels/dfa.js';
import { getMaxJsonBytes, ReportField, type SelectionSpec, type Selector } from '../../kernels/lwes.js';
import { getRecordLength, HEADER_BYTES } from '../../kernels/record.js';
import { EventIndex } from './event-index.js';
import { EventQueue } from './event-queue.js';
import { matchesText, matchesValue } from './filter.js';
import { JsonWriter } from './json.js';
import type { LwesSymbol } from './symbols.js';

const MAX_PLANNED_STEPS = 1 << 18;

/** A value DFA shared by all selections that use it, so that it runs once per event and key. */
interface SharedDfa {
  dfa: Dfa;
  /** The input and the result of the last run. */
  lastEventSequence: number;
  lastKey: number;
  lastResult: boolean;
}

/** The attribute condition of a filter, evaluated after the event name has matched. */
interface ValueCheck {
  key: LwesSymbol;
  /** If undefined, any value matches. */
  table: SharedDfa | undefined;
}

interface Selection {
  id: number;
  spec: SelectionSpec;
  /** Maps an event name to the requested keys. `undefined` selects all keys. */
  requests: Map<string, Set<string> | undefined>;
  checks: ValueCheck[];
  writer: JsonWriter | undefined;
  queue: EventQueue;
  isUpdated: boolean;
}

/** One selection that matches a given event name. */
interface PlanStep {
  selection: Selection;
  checks: ValueCheck[];
  keys: Set<string> | undefined;
}

/** Routes the events of a batch to per-selection queues, applying filters and serializing each event as needed. */
export class PureSelector implements Selector {
  private readonly index = new EventIndex();
  private readonly selections = new Map<number, Selection>();
  private readonly writers = {
    records: undefined,
    java: new JsonWriter('java'),
    plain: new JsonWriter('plain'),
    bigint: new JsonWriter('bigint'),
  };
  private readonly tables = new WeakMap<Dfa, SharedDfa>();
  /** Incremented for each dispatched event. */
  private eventSequence = 0;
  /** Indexed by name symbol. Caches the decisions that depend only on the event name. */
  private plans: (PlanStep[] | undefined)[] = [];
  private plannedStepCount = 0;
  private updatedSelections: Selection[] = [];
  /** Scratch space for one event's JSON. */
  private json = Buffer.alloc(0);
  private jsonView = new DataView(this.json.buffer);

  add(id: number, spec: SelectionSpec): void {
    this.selections.set(id, {
      id,
      spec,
      requests: new Map([...spec.requests].map(([name, keys]) => [name, keys.length ? new Set(keys) : undefined])),
      checks: this.createChecks(spec),
      writer: this.writers[spec.format === 'lines' ? 'plain' : spec.format],
      queue: new EventQueue(spec.format === 'records' ? 0 : 1, spec.format === 'lines' ? 0x0a : 0x2c),
      isUpdated: false,
    });
    this.clearPlans();
  }

  remove(id: number): void {
    this.selections.delete(id);
    this.clearPlans();
    this.resetSymbolsIfFull();
  }

  run(batch: Buffer, length: number, report: Int32Array, updates: Int32Array): number {
    this.resetSymbolsIfFull();
    const { index } = this;
    let field = ReportField.EVENTS;
    let malformedCount = 0;
    for (let offset = 0, end = 0; offset < length; offset = end) {
      end = offset + HEADER_BYTES > length ? length + 1 : offset + getRecordLength(batch, offset);
      if (end > length || index.read(batch, offset + HEADER_BYTES, end) < 0) {
        malformedCount++;
        continue;
      }
      report[field++] = offset;
      report[field++] = index.name.id;
      if (this.selections.size > 0) this.dispatchEvent(batch, offset, end);
    }
    report[ReportField.EPOCH] = index.symbols.epoch;
    report[ReportField.VALID] = (field - ReportField.EVENTS) / 2;
    report[ReportField.MALFORMED] = malformedCount;
    return this.writeUpdates(updates);
  }

  measureEvents(id: number, count: number): number {
    return this.getQueue(id).measureEvents(count);
  }

  takeEvents(id: number, count: number, target: Buffer, offset: number): number {
    const queue = this.getQueue(id);
    queue.takeEvents(count, target, offset);
    return queue.byteLength;
  }

  private getQueue(id: number): EventQueue {
    const selection = this.selections.get(id);
    if (!selection) throw new RangeError(`No selection has id ${id}`);
    return selection.queue;
  }

  private createChecks({ filters }: SelectionSpec): ValueCheck[] {
    return filters.map(({ attribute, value }) => ({
      key: this.index.symbols.internText(attribute),
      table: value && this.shareDfa(value),
    }));
  }

  private shareDfa(dfa: Dfa): SharedDfa {
    const table = this.tables.get(dfa) ?? { dfa, lastEventSequence: 0, lastKey: 0, lastResult: false };
    this.tables.set(dfa, table);
    return table;
  }

  private clearPlans(): void {
    this.plans = [];
    this.plannedStepCount = 0;
  }

  private resetSymbolsIfFull(): void {
    const { symbols } = this.index;
    if (!symbols.isFull) return;
    symbols.clear();
    for (const selection of this.selections.values()) selection.checks = this.createChecks(selection.spec);
    symbols.pinSymbols();
    this.clearPlans();
  }

  private createPlan({ id, text }: LwesSymbol): PlanStep[] {
    if (this.plannedStepCount > MAX_PLANNED_STEPS) this.clearPlans();
    const steps: PlanStep[] = [];
    for (const selection of this.selections.values()) {
      const request = selection.requests.has(text) ? text : '';
      if (!selection.requests.has(request)) continue;
      if (selection.spec.filters.some((filter) => filter.name && !matchesText(filter.name, text))) continue;
      steps.push({ selection, checks: selection.checks, keys: selection.requests.get(request) });
    }
    this.plannedStepCount += steps.length;
    while (this.plans.length < id) this.plans.push(undefined);
    this.plans[id] = steps;
    return steps;
  }

  private passesCheck({ key, table }: ValueCheck, batch: Buffer): boolean {
    const { index } = this;
    if (table === undefined) return index.findAttribute(key) >= 0;
    if (table.lastEventSequence !== this.eventSequence || table.lastKey !== key.id) {
      const position = index.findAttribute(key);
      table.lastResult =
        position >= 0 &&
        matchesValue(table.dfa, batch, index.valueOffsets[position], index.types[position], index.isLatin1);
      table.lastEventSequence = this.eventSequence;
      table.lastKey = key.id;
    }
    return table.lastResult;
  }

  private passesAllChecks(checks: ValueCheck[], batch: Buffer): boolean {
    for (let i = 0; i < checks.length; i++) if (!this.passesCheck(checks[i], batch)) return false;
    return true;
  }

  private dispatchEvent(batch: Buffer, offset: number, end: number): void {
    const { index } = this;
    const steps = this.plans[index.name.id] ?? this.createPlan(index.name);
    if (steps.length > 0) index.addReceipt(batch, offset);
    this.eventSequence++;
    // The writer whose JSON of the whole event is in `this.json`, for the next selection that needs the same text.
    let wholeEventWriter: JsonWriter | undefined;
    let jsonBytes = 0;
    for (const { selection, checks, keys } of steps) {
      if (!this.passesAllChecks(checks, batch)) continue;
      const { writer, queue } = selection;
      if (writer === undefined) {
        queue.append(batch, offset, end);
      } else {
        if (keys !== undefined || wholeEventWriter !== writer) {
          this.reserveJson(getMaxJsonBytes(end - offset));
          jsonBytes = writer.writeEvent(this.jsonView, 0, batch, index, keys);
          wholeEventWriter = keys === undefined ? writer : undefined;
        }
        queue.append(this.json, 0, jsonBytes);
      }
      if (!selection.isUpdated) this.updatedSelections.push(selection);
      selection.isUpdated = true;
    }
  }

  private reserveJson(byteCount: number): void {
    if (byteCount <= this.json.length) return;
    this.json = Buffer.allocUnsafeSlow(Math.max(byteCount, 2 * this.json.length));
    this.jsonView = new DataView(this.json.buffer);
  }

  private writeUpdates(updates: Int32Array): number {
    const { updatedSelections } = this;
    let field = 0;
    for (const selection of updatedSelections) {
      selection.isUpdated = false;
      updates[field++] = selection.id;
      updates[field++] = selection.queue.count;
      updates[field++] = selection.queue.byteLength;
    }
    this.updatedSelections = [];
    return updatedSelections.length;
  }
}

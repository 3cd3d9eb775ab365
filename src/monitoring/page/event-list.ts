import type { Gap, Status } from './client.js';
import type { Config } from './config-fields.js';
import { createElement, getElement, setText } from './dom.js';
import { createEventRow, type EventRecord } from './event-row.js';
import { readEvents } from './event-source.js';
import { formatCount, formatDateTime } from './format.js';
import { getStoredToken } from './token.js';
import { stringifyExactly } from './value-view.js';

interface Entry {
  record: EventRecord;
  characterCount: number;
  isRendered?: boolean;
}

/** In events per second. The server skips the rest, so the page's load does not depend on the traffic. */
const MAX_RATE = 20;
const MAX_ROWS = 200;
/** Bounds the JSON of the listed events, which are kept whole. */
const MAX_TOTAL_CHARACTERS = 32 << 20;
/** More frequent updates would be unreadable, and would cost CPU time. */
const RENDER_INTERVAL_MS = 250;
const MAX_RECONNECT_DELAY_MS = 2000;

/** Shows the latest events for one config, as an ordinary client of the gateway. */
export class EventList {
  /** Identifies the current connection in the overview. */
  label = '';
  private readonly list = getElement('events');
  private config?: Config;
  private controller?: AbortController;
  private isPaused = false;
  /** The latest first. While paused, they may differ from the visible rows. */
  private entries: Entry[] = [];
  private hasChanged = false;
  private skippedCount = 0;
  private removedCount = 0;

  constructor() {
    this.list.append(createElement('p', 'empty', 'Choose events, then press Watch.'));
    // New rows would otherwise displace the one that the user is reading.
    this.list.addEventListener('focusin', () => this.setPaused(true));
    this.list.addEventListener('click', () => this.setPaused(true));
    getElement('pause').addEventListener('click', () => this.setPaused(!this.isPaused));
    setInterval(() => this.renderEntries(), RENDER_INTERVAL_MS);
  }

  watch(config: Config): void {
    this.config = config;
    this.controller?.abort();
    this.controller = new AbortController();
    this.label = `live page ${Math.random().toString(36).slice(2, 8)}`;
    this.entries = [];
    this.skippedCount = 0;
    this.removedCount = 0;
    this.list.replaceChildren(createElement('p', 'empty', 'Waiting for events.'));
    setText('events-error', '');
    setText('gap', '');
    this.setPaused(false);
    const { signal } = this.controller;
    this.readEntries(config, signal).catch((error) => signal.aborted || setText('events-error', error.message));
  }

  /** Call after the token has changed. */
  reconnect(): void {
    if (this.config) this.watch(this.config);
  }

  setSkippedCount(skippedCount: number): void {
    this.skippedCount = skippedCount;
  }

  private async readEntries(config: Config, signal: AbortSignal): Promise<void> {
    const onStatus = (status: Status): void => {
      if (status.state === 'subscribed') setText('events-error', '');
      if (status.state === 'reconnecting') setText('events-error', `${status.error.message}. Retrying.`);
    };
    const onGap = ({ start, end }: Gap): void =>
      setText('gap', `Events from ${formatDateTime(start)} to ${formatDateTime(end)} may be missing.`);
    const options = {
      label: this.label,
      token: getStoredToken() || undefined,
      maxRate: MAX_RATE,
      burst: MAX_ROWS,
      reconnect: true,
      maxReconnectDelay: MAX_RECONNECT_DELAY_MS,
    };
    for await (const record of readEvents(config, { ...options, signal, onStatus, onGap })) this.addEntry(record);
  }

  private addEntry(record: EventRecord): void {
    const { entries } = this;
    // Each reconnection replays the retained messages.
    const isRepeat = ({ record: { name, time } }: Entry) => name === record.name && time === record.time;
    if (record.isRetained && entries.some(isRepeat)) return;
    entries.unshift({ record, characterCount: stringifyExactly(record.item).length });
    let totalCount = entries.reduce((sum, { characterCount }) => sum + characterCount, 0);
    while (entries.length > MAX_ROWS || (totalCount > MAX_TOTAL_CHARACTERS && entries.length > 1)) {
      totalCount -= entries.pop()?.characterCount ?? 0;
      this.removedCount++;
    }
    this.hasChanged = true;
  }

  private setPaused(isPaused: boolean): void {
    this.isPaused = isPaused;
    setText('pause', isPaused ? 'Resume' : 'Pause');
    setText('watching', isPaused ? 'paused' : `a sample of up to ${MAX_RATE} per second`);
  }

  private renderEntries(): void {
    if (this.isPaused) return;
    const { list, entries, skippedCount, removedCount } = this;
    const counts = `${formatCount(skippedCount)} skipped by sampling, ${formatCount(removedCount)} older`;
    setText('omitted', skippedCount + removedCount > 0 ? `Not shown: ${counts}.` : '');
    if (!this.hasChanged || entries.length === 0) return;
    this.hasChanged = false;
    if (!list.firstElementChild?.matches('.event')) list.replaceChildren();
    const newEntries = entries.filter(({ isRendered }) => !isRendered);
    list.prepend(...newEntries.map(({ record }) => createEventRow(record)));
    for (const entry of newEntries) entry.isRendered = true;
    while (list.children.length > entries.length) list.lastElementChild?.remove();
  }
}

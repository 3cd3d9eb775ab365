import { setTimeout as sleep } from 'node:timers/promises';
import { Emitter } from '../../adapters/lwes/emitter.js';
import { formatEndpoint } from '../../common/endpoint.js';
import { defaultEngine } from '../../engine/load.js';
import type { CommandRun } from '../run.js';
import { createRateFormatter, formatCount, printSummary, showProgress } from '../status.js';
import type { SendFlags } from './flags.js';

/** Limits the backlog that is sent at once after a stall, so that `--rate` never causes a large burst. */
const MAX_CATCH_UP_MS = 50;
const MAX_SLEEP_MS = 60_000;

/** Sends datagrams on a schedule. Those that are due in the same tick share one batch. */
export class PacedSender {
  /** The number of invalid events, which were not sent. */
  rejectedCount = 0;
  readonly #gapMs: number;
  readonly #endProgress: () => void;
  #startTime: number | undefined;
  #dueTime = 0;
  #hasCapacity = true;

  private constructor(
    private readonly emitter: Emitter,
    private readonly flags: SendFlags,
    private readonly run: CommandRun,
    getProgressPrefix: () => string,
  ) {
    const formatRate = createRateFormatter('event');
    this.#gapMs = flags.rate ? 1000 / flags.rate : 0;
    this.#endProgress = showProgress(
      flags.progress,
      () => `${getProgressPrefix()}sent ${formatRate(emitter.stats().sent)}`,
    );
  }

  static async open(flags: SendFlags, run: CommandRun, getProgressPrefix = () => ''): Promise<PacedSender> {
    // The next flush throws the same error.
    const onError = () => run.stop();
    const emitter = await Emitter.open(defaultEngine, {
      ...flags.to,
      interface: flags.interface,
      ttl: flags.ttl,
      onError,
    });
    return new PacedSender(emitter, flags, run, getProgressPrefix);
  }

  /**
   * Sends `datagram` `gapMs` after the previous one, unless the run stops first. `gapMs` defaults to that of `--rate`.
   * Returns a promise only if it must wait, because an `await` per datagram would cost more than the send.
   */
  send(datagram: Uint8Array, gapMs = this.#gapMs): Promise<void> | undefined {
    if (this.#startTime === undefined) {
      this.#startTime = performance.now();
      this.#dueTime = this.#startTime;
    } else if (gapMs > 0) {
      const now = performance.now();
      this.#dueTime = Math.max(this.#dueTime + gapMs, this.flags.rate ? now - MAX_CATCH_UP_MS : 0);
      if (this.#dueTime > now) return this.#sendLater(datagram);
    }
    if (!this.#hasCapacity) return this.#sendLater(datagram);
    this.#sendNow(datagram);
    return undefined;
  }

  /** Flushes the emitter and prints the summary. */
  async close(): Promise<void> {
    await this.emitter.close().finally(this.#endProgress);
    const { rejectedCount } = this;
    const { sent } = this.emitter.stats();
    const to = formatEndpoint(this.flags.to.ip, this.flags.to.port);
    const seconds = Math.round(performance.now() - (this.#startTime ?? performance.now())) / 1000;
    const sentence = `Sent ${formatCount(sent, 'event')} to ${to} in ${seconds} s${rejectedCount ? `, and rejected ${rejectedCount}` : ''}`;
    await printSummary(sentence, { sent, refused: rejectedCount, to, seconds });
  }

  #sendNow(datagram: Uint8Array): void {
    if (!this.run.signal.aborted && this.run.reserveEvents(1) > 0) this.#hasCapacity = this.emitter.send(datagram);
  }

  async #sendLater(datagram: Uint8Array): Promise<void> {
    const { signal } = this.run;
    if (!this.#hasCapacity) await this.emitter.flush();
    for (
      let delayMs = this.#dueTime - performance.now();
      delayMs > 0 && !signal.aborted;
      delayMs = this.#dueTime - performance.now()
    ) {
      await sleep(Math.min(delayMs, MAX_SLEEP_MS), undefined, { signal }).catch(() => {});
    }
    this.#sendNow(datagram);
  }
}

// Clients are remote, so they must not be able to stop publishers. Two credits, in milliseconds, limit how long they
// block them: one for each client, and one for the gateway, which reconnecting does not reset.

import type { GatewayMemory } from './memory.js';

/** The number of bytes that add one millisecond of credit: 1 MiB/s. */
const BYTES_PER_CREDIT_MS = (1 << 20) / 1000;
const CHECK_INTERVAL_MS = 50;

/** The cap keeps a blocked event loop, in which nothing can be written, from counting against clients. */
const getChargeMs = (elapsedMs: number): number => Math.min(elapsedMs, 2 * CHECK_INTERVAL_MS);

/**
 * Limits the time for which all clients together block publishers. Only messages that are published while no client
 * is blocking add credit, so publishers advance by at least 1 MiB for each second of blocking beyond `drainTimeoutMs`.
 */
export class GatewayBackpressure {
  private readonly congestedClients = new Set<ClientBackpressure>();
  private creditMs: number;
  private chargedAt = 0;

  constructor(readonly drainTimeoutMs: number) {
    this.creditMs = drainTimeoutMs;
  }

  get isBlocking(): boolean {
    return this.congestedClients.size > 0 && this.creditMs > 0;
  }

  /** Call once for each live message. The cap applies first, so that clients get the time to read a large message. */
  addPublishedBytes(byteCount: number): void {
    if (this.isBlocking) return;
    this.creditMs = Math.min(this.creditMs, this.drainTimeoutMs) + byteCount / BYTES_PER_CREDIT_MS;
  }

  /** Charges the time since the previous call, then records the state of `client`. */
  update(client: ClientBackpressure, isCongested: boolean): void {
    const now = performance.now();
    const wasBlocking = this.isBlocking;
    if (wasBlocking) this.creditMs -= getChargeMs(now - this.chargedAt);
    this.chargedAt = now;
    if (isCongested) this.congestedClients.add(client);
    else this.congestedClients.delete(client);
    if (wasBlocking && !this.isBlocking) for (const congested of this.congestedClients) congested.onRelease?.();
  }
}

/**
 * Blocks publishers while one client's backlog is high. Its credit starts at `drainTimeoutMs`, decreases while it is
 * congested, and increases with the bytes that it reads. Without credit, it does not block until it has caught up.
 */
export class ClientBackpressure {
  /** Called when `isBlocking` becomes false. */
  onRelease?: () => void;
  private creditMs: number;
  private isCongested = false;
  private isLagging = false;
  private writtenBytes = 0;
  private chargedAt = 0;
  private timer?: NodeJS.Timeout;

  constructor(
    private readonly memory: GatewayMemory,
    private readonly gateway: GatewayBackpressure,
  ) {
    this.creditMs = gateway.drainTimeoutMs;
  }

  /** Whether `publish` should return false. */
  get isBlocking(): boolean {
    return this.isCongested && this.gateway.isBlocking;
  }

  /** `writtenBytes` is the total that the client's socket has accepted. */
  update(backlogBytes: number, writtenBytes: number): void {
    const addedMs = (writtenBytes - this.writtenBytes) / BYTES_PER_CREDIT_MS;
    this.creditMs = Math.min(this.gateway.drainTimeoutMs, this.creditMs + addedMs);
    this.writtenBytes = writtenBytes;
    if (backlogBytes <= this.memory.lowWaterBytes) {
      this.isLagging = false;
      this.release();
    } else if (backlogBytes > this.memory.highWaterBytes && !this.isLagging && !this.isCongested) {
      this.isCongested = true;
      this.chargedAt = performance.now();
      this.gateway.update(this, true);
      this.timer = setInterval(() => this.checkCredit(), CHECK_INTERVAL_MS);
    }
  }

  release(): void {
    if (!this.isCongested) return;
    this.isCongested = false;
    this.chargeElapsedTime();
    clearInterval(this.timer);
    this.onRelease?.();
  }

  private checkCredit(): void {
    this.chargeElapsedTime();
    if (this.creditMs > 0) return;
    this.isLagging = true;
    this.release();
  }

  private chargeElapsedTime(): void {
    const now = performance.now();
    this.creditMs -= getChargeMs(now - this.chargedAt);
    this.chargedAt = now;
    this.gateway.update(this, this.isCongested);
  }
}

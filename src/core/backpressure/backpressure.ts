import type { CapacityGate } from './capacity-gate.js';
import type { CapacityWait } from './capacity-wait.js';

/** The subscriptions that made one producer's `publish` return false, until they have capacity again. */
export class Backpressure {
  private readonly gates = new Set<CapacityGate>();
  /** The gates found congested since the last flush, in the current synchronous run of code. */
  private readonly recentGates = new Set<CapacityGate>();
  /** The latest wait that included each gate. */
  private readonly latestWaits = new WeakMap<CapacityGate, CapacityWait>();

  addGate(gate: CapacityGate): void {
    if (this.recentGates.has(gate)) return;
    if (this.recentGates.size === 0) queueMicrotask(() => this.recentGates.clear());
    this.recentGates.add(gate);
    this.gates.add(gate);
    gate.producers.add(this);
  }

  removeGate(gate: CapacityGate): void {
    this.gates.delete(gate);
    this.recentGates.delete(gate);
    gate.producers.delete(this);
  }

  /** Makes the current delivery's producer wait for the same subscriptions. Returns whether there are any. */
  signalGates(): boolean {
    for (const gate of this.gates) gate.signalIfCongested();
    return this.gates.size > 0;
  }

  /**
   * Adds the congested subscriptions to `wait`, and returns a promise for each. Many callers can share a producer, so one
   * that flushes because of its own `false` skips those for which another caller is waiting.
   */
  addToWait(wait: CapacityWait): Promise<void>[] {
    const promises: Promise<void>[] = [];
    for (const gate of this.gates) {
      if (!gate.isCongested) continue;
      const isRecent = this.recentGates.has(gate);
      if (isRecent || !this.latestWaits.get(gate)?.includes(gate)) {
        this.latestWaits.set(gate, wait);
        promises.push(wait.add(gate, isRecent ? 'required' : 'optional'));
      } else if (this.recentGates.size === 0) promises.push(wait.add(gate, 'shared'));
    }
    if (this.recentGates.size > 0) this.recentGates.clear();
    return promises;
  }
}

import type { CapacityGate, GateWait } from './capacity-gate.js';

/**
 * Why a wait includes a subscription.
 * - `required`: the caller's own `publish` has just found it congested.
 * - `optional`: the caller may have filled it, or asks that its threads finish earlier messages.
 * - `shared`: another caller of the same producer is already waiting for it.
 */
export type DependencyKind = 'required' | 'optional' | 'shared';

interface Dependency {
  readonly gate: CapacityGate;
  readonly kind: DependencyKind;
  readonly release: () => void;
}

/**
 * The subscriptions for which one flush, or one paused thread pool, is waiting. Waits that block a subscription's own
 * code form a wait-for graph, in which each cycle is broken, at an optional dependency if it has one.
 */
export class CapacityWait implements GateWait {
  /** True once its caller has stopped waiting, so that a later failure must be kept for the next flush. */
  isCancelled = false;
  private readonly dependencies = new Set<Dependency>();
  /** The subscription that this wait blocks, or each candidate if that is ambiguous. */
  private owners: readonly CapacityGate[] = [];

  get isPending(): boolean {
    return this.dependencies.size > 0;
  }

  includes(gate: CapacityGate): boolean {
    return this.dependencies.values().some((dependency) => dependency.gate === gate);
  }

  /** Resolves when `gate` has capacity or, if it is given, when `completion` resolves. */
  add(gate: CapacityGate, kind: DependencyKind, completion?: Promise<unknown>): Promise<void> {
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const release = (): void => {
      this.dependencies.delete(dependency);
      gate.removeWaiter(release);
      resolve();
    };
    const dependency = { gate, kind, release };
    this.dependencies.add(dependency);
    if (completion) completion.then(release, reject);
    else gate.addWaiter(release);
    if (this.owners.length > 0) this.breakCycles();
    return promise;
  }

  setOwners(owners: readonly CapacityGate[]): void {
    if (owners.length === 0) return;
    this.owners = owners;
    for (const owner of owners) owner.ownWaits.add(this);
    for (const { kind, release } of this.dependencies) if (kind === 'shared') release();
    this.breakCycles();
  }

  /** The subscriptions that it waits for, followed by those that they wait for. */
  getBlockingGates(): Set<CapacityGate> {
    return findReachableGates(Array.from(this.dependencies, ({ gate }) => gate));
  }

  /** Resolves every pending dependency, and removes this wait from the graph. */
  cancel(): void {
    this.isCancelled = true;
    for (const { release } of this.dependencies) release();
    for (const owner of this.owners) owner.ownWaits.delete(this);
    this.owners = [];
  }

  releaseOptionalCycles(): void {
    this.releaseCyclic('optional');
  }

  private breakCycles(): void {
    for (const gate of this.getBlockingGates()) for (const wait of gate.ownWaits) wait.releaseOptionalCycles();
    if (this.owners.length === 1) this.releaseCyclic('required');
  }

  private releaseCyclic(kind: DependencyKind): void {
    for (const dependency of this.dependencies) {
      if (dependency.kind !== kind) continue;
      const reachable = findReachableGates([dependency.gate]);
      if (this.owners.some((owner) => reachable.has(owner))) dependency.release();
    }
  }

  collectGates(gates: Set<CapacityGate>): void {
    for (const { gate } of this.dependencies) gates.add(gate);
  }
}

function findReachableGates(start: readonly CapacityGate[]): Set<CapacityGate> {
  const gates = new Set(start);
  for (const gate of gates) for (const wait of gate.ownWaits) wait.collectGates(gates);
  return gates;
}

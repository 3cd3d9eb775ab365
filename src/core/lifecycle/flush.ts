import { checkKeys, checkTimeout } from '../../common/validation.js';
import { checkAwaiters } from '../awaiter.js';
import { CapacityWait } from '../backpressure/capacity-wait.js';
import type { ProducerState } from '../backpressure/producer-state.js';
import { FlushTimeoutError } from '../errors.js';
import type { Bus } from '../pipeline/bus.js';
import { FlushScope } from './flush-scope.js';
import { completesWithin, filterPromises, type Lifecycle } from './lifecycle.js';

export interface DeadlineOptions {
  /** Milliseconds, or `Infinity`. */
  timeout?: number;
}

const FLUSH_TIMEOUT_MS = 30_000;

export function parseTimeout(owner: string, options: DeadlineOptions, defaultTimeout: number): number {
  checkKeys(owner, options, ['timeout']);
  return checkTimeout(options.timeout ?? defaultTimeout);
}

/**
 * Waits for the subscriptions that `producer` filled and for the components that it used. The router's own producer
 * waits for every component, threads included.
 */
export async function flushProducer(
  bus: Bus,
  lifecycle: Lifecycle,
  producer: ProducerState,
  options: DeadlineOptions = {},
): Promise<void> {
  const timeout = parseTimeout('flush', options, FLUSH_TIMEOUT_MS);
  if (bus.state === 'closed') return lifecycle.closed;
  const wait = new CapacityWait();
  const scope = new FlushScope(wait);
  const flushComponents = (): Promise<unknown>[] => {
    const usedComponents = lifecycle.components.filter(
      ({ name }) => producer === bus.producer || producer.usesComponent(name),
    );
    return filterPromises([producer.sink, ...usedComponents].map((target) => target && scope.flush(target)));
  };
  try {
    const capacity = producer.backpressure.addToWait(wait);
    const nested = bus.dispatcher.queuedWork.waitForIdle();
    const pending = [
      ...capacity,
      ...(nested ? [nested.then(() => Promise.all(flushComponents()))] : flushComponents()),
    ];
    if (pending.length === 0) return;
    const isInTime = completesWithin(timeout, Promise.all(pending));
    if (wait.isPending || nested) {
      await checkAwaiters(isInTime, () => {
        const owners = wait.isPending ? bus.runningCalls.findAwaitingGates() : [];
        wait.setOwners(owners);
        return owners.length > 0;
      });
    }
    if (await isInTime) return;
    const consumers = Array.from(wait.getBlockingGates(), ({ consumer }) => consumer);
    scope.abandon();
    throw new FlushTimeoutError(timeout, consumers, lifecycle.countUnfinished(), producer.userName);
  } finally {
    wait.cancel();
  }
}

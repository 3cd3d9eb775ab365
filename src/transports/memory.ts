import { BrokerTransport } from './broker-transport.js';
import { getExactKey, getPrefixKey, type Selector } from './selector.js';
import type { StreamStorage } from './stream-log.js';
import type { MessageKind, QueueReader, Taken, Transport, WorkQueues } from './transport.js';

/** An in-process broker. Like a real one, it carries serialized messages and delivers them asynchronously. */
export interface MemoryBus {
  /** Creates the connection for one router. */
  transport(): Transport;
}

const MAX_QUEUE_LENGTH = 100_000;
/** At these sizes a queue rejects offers, and callers buffer their requests. */
const MAX_QUEUE_BYTES = 64 << 20;
const MAX_BUS_BYTES = 256 << 20;
const ELEMENT_OVERHEAD_BYTES = 160;

class MemoryQueue {
  readonly elements = new Set<Uint8Array>();
  /** The memory that `elements` keep alive. */
  sizeBytes = 0;
  /** How many elements are views of each backing store, which is counted once and in full. */
  private readonly viewCounts = new Map<ArrayBufferLike, number>();
  /** In FIFO order, which distributes elements round-robin. */
  readonly blockedReaders = new Set<MemoryReader>();
  /** A Set iterator sees later insertions. Reusing one avoids scanning past deleted entries at each take. */
  readonly oldest = this.elements.values();

  constructor(private readonly bus: { sizeBytes: number }) {}

  get hasCapacity(): boolean {
    const { size } = this.elements;
    // An empty queue takes an element even on a full bus, so that stalled targets do not block the others.
    return (
      size === 0 || (size < MAX_QUEUE_LENGTH && this.sizeBytes < MAX_QUEUE_BYTES && this.bus.sizeBytes < MAX_BUS_BYTES)
    );
  }

  add(element: Uint8Array): void {
    if (this.elements.has(element)) return;
    this.elements.add(element);
    this.updateSize(element, 1);
  }

  delete(element: Uint8Array): void {
    if (this.elements.delete(element)) this.updateSize(element, -1);
  }

  private updateSize({ buffer }: Uint8Array, change: 1 | -1): void {
    const previousCount = this.viewCounts.get(buffer) ?? 0;
    const count = previousCount + change;
    if (count === 0) this.viewCounts.delete(buffer);
    else this.viewCounts.set(buffer, count);
    const addedBytes = change * (ELEMENT_OVERHEAD_BYTES + (previousCount === 0 || count === 0 ? buffer.byteLength : 0));
    this.sizeBytes += addedBytes;
    this.bus.sizeBytes += addedBytes;
  }
}

class MemoryReader implements QueueReader {
  readonly ready = Promise.resolve();
  private maxCount = 0;
  private resolveTake: ((taken: Taken[]) => void) | undefined = undefined;

  constructor(
    private readonly queues: MemoryQueues,
    private readonly destinations: string[],
  ) {}

  take(maxCount: number): Promise<Taken[]> {
    return new Promise((resolve) => {
      this.maxCount = maxCount;
      this.resolveTake = resolve;
      this.destinations.push(this.destinations.shift() as string);
      for (const destination of this.destinations) this.queues.getOrCreateQueue(destination).blockedReaders.add(this);
      for (const destination of this.destinations) this.queues.dispatchElements(destination);
    });
  }

  takeFrom(destination: string, queue: MemoryQueue): void {
    const { elements, oldest } = queue;
    const taken: Taken[] = [];
    while (taken.length < this.maxCount && elements.size > 0) {
      const bytes = oldest.next().value as Uint8Array;
      queue.delete(bytes);
      taken.push({ bytes, giveBack: () => this.queues.restore(destination, bytes) });
    }
    this.completeTake(taken);
  }

  stop(): void {
    this.completeTake([]);
  }

  close(): void {}

  private completeTake(taken: Taken[]): void {
    if (!this.resolveTake) return;
    for (const destination of this.destinations) {
      this.queues.getOrCreateQueue(destination).blockedReaders.delete(this);
      this.queues.deleteIfUnused(destination);
    }
    setImmediate(this.resolveTake, taken);
    this.resolveTake = undefined;
  }
}

class MemoryQueues implements WorkQueues {
  sizeBytes = 0;
  private readonly queues = new Map<string, MemoryQueue>();

  async offer(destination: string, elements: readonly Uint8Array[]): Promise<number> {
    const queue = this.getOrCreateQueue(destination);
    let count = 0;
    while (count < elements.length && queue.hasCapacity) queue.add(elements[count++]);
    this.dispatchElements(destination);
    return count;
  }

  /** Returns a taken element to its queue, even past the limits, since its caller no longer has it. */
  restore(destination: string, element: Uint8Array): void {
    this.getOrCreateQueue(destination).add(element);
    this.dispatchElements(destination);
  }

  withdraw(destination: string, element: Uint8Array): void {
    this.queues.get(destination)?.delete(element);
    this.deleteIfUnused(destination);
  }

  open(destinations: readonly string[]): QueueReader {
    return new MemoryReader(this, [...destinations]);
  }

  getOrCreateQueue(destination: string): MemoryQueue {
    return this.queues.getOrInsertComputed(destination, () => new MemoryQueue(this));
  }

  dispatchElements(destination: string): void {
    const queue = this.queues.get(destination);
    if (!queue) return;
    for (const reader of queue.blockedReaders) {
      if (queue.elements.size === 0) break;
      reader.takeFrom(destination, queue);
    }
  }

  deleteIfUnused(destination: string): void {
    const queue = this.queues.get(destination);
    if (queue?.elements.size === 0 && queue.blockedReaders.size === 0) this.queues.delete(destination);
  }
}

class MemoryTransport extends BrokerTransport {
  constructor(
    readonly queues: MemoryQueues,
    private readonly subscribers: Map<string, Set<MemoryTransport>>,
    readonly openStreams: () => Promise<StreamStorage>,
  ) {
    super();
  }

  protected connect(): void {
    void this.handleConnect();
  }

  protected publish(kind: MessageKind, destination: string, bytes: Uint8Array): Promise<void> {
    const keys = [getExactKey(kind, destination)];
    if (kind === 'EVENT') keys.push(getPrefixKey(destination.split('.', 1)[0]), getPrefixKey(undefined));
    const receivers = new Set<MemoryTransport>();
    for (const key of keys) for (const receiver of this.subscribers.get(key) ?? []) receivers.add(receiver);
    const copy = Buffer.from(bytes);
    return new Promise((resolve) => {
      setImmediate(() => {
        for (const receiver of receivers) receiver.deliver(copy);
        resolve();
      });
    });
  }

  protected async addSubscription({ key }: Selector): Promise<void> {
    this.subscribers.getOrInsertComputed(key, () => new Set()).add(this);
  }

  protected disconnect(): undefined {
    for (const key of this.subscribers.keys()) this.removeSubscription({ key });
  }

  protected removeSubscription({ key }: Pick<Selector, 'key'>): void {
    const subscribers = this.subscribers.get(key);
    if (subscribers?.delete(this) && subscribers.size === 0) this.subscribers.delete(key);
  }
}

export function createMemoryBus(): MemoryBus {
  const queues = new MemoryQueues();
  const subscribers = new Map<string, Set<MemoryTransport>>();
  let streams: Promise<StreamStorage> | undefined;
  const openStreams = (): Promise<StreamStorage> => {
    streams ??= import('./memory-streams.js').then(({ MemoryStreamStorage }) => new MemoryStreamStorage());
    return streams;
  };
  return { transport: () => new MemoryTransport(queues, subscribers, openStreams) };
}

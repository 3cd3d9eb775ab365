import type { AppendSink } from '../append-sink.js';
import { Backpressure } from './backpressure.js';
import type { CapacityGate } from './capacity-gate.js';

export interface ProducerStats {
  /** Messages that the router accepted. */
  published: number;
  /** Those for which `publish` returned false. */
  backpressured: number;
}

/** The backpressure and counters of one source of messages. */
export class ProducerState {
  published = 0;
  backpressured = 0;
  /** False for a source that cannot be paused, such as UDP. Threads never wait on behalf of its messages. */
  canWait = true;
  /** Whether undeclared topics keep its last value. */
  keepsLastValues = true;
  /** Whether it has sent to the transport, and written to the store. Its flush then waits for their confirmation. */
  usesTransport = false;
  usesStore = false;
  /** Set when the transport or the store signals backpressure, or rejects a message. */
  isComponentCongested = false;
  /** The value of `published` at its last rejected message. */
  lastRejectionIndex = -1;
  /** A producer whose flush also waits for what this one filled. */
  parent: ProducerState | undefined = undefined;
  /** The stream that its messages are appended to. They are then not sent to other nodes. */
  sink: AppendSink | undefined = undefined;
  onClose: (() => unknown) | undefined = undefined;
  /** The name that the user gave it. `name` may contain a pattern or a terminal's name, so it is never a metric label. */
  userName: string | undefined = undefined;
  readonly backpressure = new Backpressure();

  constructor(readonly name: string) {}

  addCongestedGate(gate: CapacityGate): void {
    if (!this.canWait) return;
    this.backpressure.addGate(gate);
    this.parent?.addCongestedGate(gate);
  }

  /** Whether its flush waits for the component with this name. */
  usesComponent(name: string): boolean {
    return name === 'network' ? this.usesTransport : name === 'store' && this.usesStore;
  }

  getStats(): ProducerStats {
    return { published: this.published, backpressured: this.backpressured };
  }
}

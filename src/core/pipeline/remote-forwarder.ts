import type { EncodedValueSource } from '../../codec/encoded-value-source.js';
import type { SerializerName } from '../../codec/vyra/serializers.js';
import type { Message } from '../message.js';
import type { Consumer } from '../subscriptions/consumer.js';

/** Whether a message is for this node only, is for all nodes, or came from another node. */
export type DeliveryScope = 'local' | 'shared' | 'received';

/** The interface through which the bus reaches other nodes. See `Bus.setForwarder`. */
export interface RemoteForwarder {
  /** Has the value that `forward` has just accepted, or that is being passed to `Bus.receive`, if a frame holds it. */
  readonly encodedValue: EncodedValueSource | undefined;
  /**
   * Called for each message that is not `local`, after its address is validated and before it is retained or delivered.
   * Throws to reject it, and returns false for backpressure. `message.sender` includes its terminal.
   */
  forward(message: Message, serializer?: SerializerName): boolean;
  /** Throws if `forward` would reject `message` for its value or size. Its encoding has at most `maxSizeBytes`. */
  checkMessage(message: Message, maxSizeBytes: number): void;
  /** As `forward`, for `publishMeta`. The message's value is the complete meta. */
  forwardMeta(message: Message): boolean;
  /** Forwards the meta that a topic inherits from a pattern, just before its first message that is not `local`. */
  forwardInheritedMeta(message: Message): void;
  /** Called for each subscription that is not `local`. Its `ready` waits for the returned promise. */
  addSubscription(consumer: Consumer): Promise<void> | undefined;
  removeSubscription(consumer: Consumer): void;
}

import { WaitGroup } from '../../common/wait-group.js';
import { rejectRequest } from '../../core/requests/rejection.js';
import type { Requests } from '../../core/requests/requests.js';
import type { NetworkContext } from '../connection.js';
import { getTypedQueue } from '../destinations.js';
import type { HandlerRecord } from '../presence/peer-table.js';
import type { ServiceRegistry } from '../presence/service-registry.js';
import { OutboundRequest } from './outbound-request.js';
import type { RemoteRequest } from './remote-request.js';
import type { RequestSender } from './sender.js';

/** A request that is being forwarded to the queue for its type. */
class ForwardedRequest extends OutboundRequest {
  constructor(
    bytes: Uint8Array,
    readonly onAccepted: () => void,
    readonly onFailed: () => void,
  ) {
    super(bytes, false);
  }
}

/** Forwards requests of another type. Workers of all types share a target's queue, as in Vyra, so one can pull them. */
export class RequestForwarder {
  /** The forwarded requests that the broker has not accepted yet. */
  readonly inFlight = new WaitGroup();

  constructor(
    private readonly context: NetworkContext,
    private readonly requests: Requests,
    private readonly timeoutMs: number,
    private readonly sender: Pick<RequestSender, 'add' | 'bufferedBytes'>,
    private readonly registry: Pick<ServiceRegistry, 'peers' | 'startLookup'>,
  ) {}

  /** Without `knownHandler`, searches the registry, and returns a promise while the lookup is pending. */
  forward(incoming: RemoteRequest, knownHandler: HandlerRecord | undefined): Promise<void> | undefined {
    const { registry, requests } = this;
    const { target, type, deadline } = incoming.request;
    const tryForward = () => {
      const handler = knownHandler ?? registry.peers.findHandler(target, type);
      if (handler) this.forwardToHandler(incoming, handler);
      return handler !== undefined;
    };
    if (deadline <= Date.now()) rejectRequest(requests, incoming, 'expired');
    else if (!tryForward()) {
      return new Promise((resolve) => {
        registry.startLookup({
          retry() {
            const isFound = tryForward();
            if (isFound) resolve();
            return isFound;
          },
          fail() {
            rejectRequest(requests, incoming, 'unhandled');
            resolve();
          },
        });
      });
    }
    return undefined;
  }

  private forwardToHandler(incoming: RemoteRequest, { target, type }: HandlerRecord): void {
    const { sender, requests } = this;
    if (sender.bufferedBytes > this.context.maxBufferedBytes) {
      rejectRequest(requests, incoming, 'busy');
      return;
    }
    const end = (rejection?: 'busy' | 'unhandled') => {
      clearTimeout(timer);
      this.inFlight.add(-1);
      if (rejection) rejectRequest(requests, incoming, rejection);
      else incoming.finish();
    };
    const request = new ForwardedRequest(incoming.taken.bytes, end, () => end('unhandled'));
    const timer = setTimeout(() => {
      request.withdraw();
      end('busy');
    }, this.timeoutMs).unref();
    this.inFlight.add(1);
    sender.add('REQUEST', getTypedQueue(target, type), request);
  }
}

// The cluster layer connects a router to other routers through a transport. This file constructs its components,
// attaches them to the core, and drives them through connection changes and shutdown.

import { ROOT_CONTEXT } from '../common/async-context.js';
import type { CapacityWait } from '../core/backpressure/capacity-wait.js';
import type { RouterCore } from '../core/core.js';
import { type Component, completesWithin } from '../core/lifecycle/lifecycle.js';
import { BrokerSubscriptions } from './broker-subscriptions.js';
import { Connection } from './connection.js';
import { ControlSender } from './control-sender.js';
import type { NetworkStats } from './counters.js';
import { CONTROL, getInboxDestination } from './destinations.js';
import type { DecodedEnvelope } from './envelopes/decoded-envelope.js';
import { VyraCodec } from './envelopes/vyra-codec.js';
import { Events } from './events/events.js';
import { GapReporter } from './events/gap-reporter.js';
import { RemoteReplay } from './events/remote-replay.js';
import { SequenceTracker } from './events/sequence-tracker.js';
import { replyWithPositions } from './events/stream-positions.js';
import { InboundDispatcher } from './inbound.js';
import { claimTransport, type NetworkSettings } from './options.js';
import { Outbox } from './outbox.js';
import { Barrier } from './presence/barrier.js';
import { Membership } from './presence/membership.js';
import { PeerTable } from './presence/peer-table.js';
import { ServiceRegistry } from './presence/service-registry.js';
import { RequestClient } from './requests/client.js';
import { RequestForwarder } from './requests/forwarder.js';
import { ReplySender } from './requests/remote-request.js';
import { RequestSender } from './requests/sender.js';
import { RequestServer } from './requests/server.js';
import { callAsync } from './send-errors.js';

/** How long `close` waits for the broker to confirm the final messages. */
const CLOSE_TIMEOUT_MS = 200;

export class Network implements Component {
  readonly name = 'network';
  private readonly connection: Connection;
  private readonly outbox: Outbox;
  private readonly sender: RequestSender;
  private readonly gaps: GapReporter;
  private readonly membership: Membership;
  private readonly barrier: Barrier;
  private readonly subscriptions: BrokerSubscriptions;
  private readonly registry: ServiceRegistry;
  private readonly replay: RemoteReplay;
  private readonly client: RequestClient;
  private readonly forwarder: RequestForwarder;
  private readonly server: RequestServer;
  private heartbeatTimer: NodeJS.Timeout | undefined = undefined;

  constructor({ engine, settings, bus, requests, terminals }: RouterCore, networkSettings: NetworkSettings) {
    const { onStatus } = networkSettings;
    const connection = new Connection(settings, networkSettings, (status) => {
      if (status === 'connected') this.restoreState();
      else if (status === 'disconnected') this.gaps.beginOutage();
      if (onStatus) Promise.resolve(status).then(onStatus).catch(settings.report);
    });
    const vyra = new VyraCodec(connection);
    const outbox = new Outbox(connection);
    const control = new ControlSender(connection, outbox);
    const gaps: GapReporter = new GapReporter(connection, settings.report, () => events.hasSubscriptions);
    const membership = new Membership(connection, outbox, control, gaps);
    const barrier = new Barrier(connection, control, membership);
    const subscriptions = new BrokerSubscriptions(connection, barrier);
    const sequences = new SequenceTracker(connection, outbox, control, subscriptions, membership, barrier, gaps);
    const replay = new RemoteReplay(connection, bus, outbox, control);
    const events = new Events(connection, bus, settings.limits, outbox, vyra, subscriptions, replay);
    const peers = new PeerTable(engine, settings.limits);
    const registry = new ServiceRegistry(connection, bus, settings.instance, control, barrier, peers);
    const sender = new RequestSender(connection, outbox);
    const client = new RequestClient(connection, requests, vyra, control, sender, registry);
    const forwarder = new RequestForwarder(connection, requests, settings.requestTimeout, sender, registry);
    const replies = new ReplySender(connection, outbox, vyra);
    const server: RequestServer = new RequestServer(
      connection,
      bus,
      requests,
      subscriptions,
      registry,
      replies,
      forwarder,
      (taken, puller) => inbound.receive(taken, puller),
    );
    // Each component ignores the verbs of the others, as 0.1.0 ignores those that it does not know.
    const receivePresence = (envelope: DecodedEnvelope): void => {
      if (envelope.address === 'query') replyWithPositions(connection, control, outbox.eventChannels, envelope);
      else if (envelope.address === 'positions') sequences.receivePositions(envelope);
      else {
        membership.receive(envelope);
        registry.receive(envelope);
      }
    };
    const receivers = { events, replay, sequences, client, server, receivePresence };
    const inbound = new InboundDispatcher(connection, engine, vyra, receivers);

    membership.observer = barrier;
    bus.setForwarder(events);
    requests.forwarder = {
      isOnline: () => connection.isOnline,
      dispatch: (call, value) => client.dispatch(call, value),
      checkResponder: (spec) => server.checkResponder(spec),
      addResponder: (responder) => server.addResponder(responder),
      removeResponder: (responder) => server.removeResponder(responder),
    };
    terminals.onChange = (info, isOpen) => {
      const { instance: _, ...record } = info;
      void registry.setRecord(info, isOpen ? record : undefined);
    };
    terminals.getRemoteTerminals = () => peers.listTerminals();

    this.connection = connection;
    this.outbox = outbox;
    this.sender = sender;
    this.gaps = gaps;
    this.membership = membership;
    this.barrier = barrier;
    this.subscriptions = subscriptions;
    this.registry = registry;
    this.replay = replay;
    this.client = client;
    this.forwarder = forwarder;
    this.server = server;
    // Sockets and timers keep the async context in which they were created.
    ROOT_CONTEXT.runInAsyncScope(() => this.connect(inbound));
  }

  stats(): NetworkStats {
    const { status, counters } = this.connection;
    const bufferedBytes = this.outbox.bufferedBytes + this.sender.bufferedBytes;
    return { status, ...counters, bufferedBytes, peers: this.registry.peers.size };
  }

  flush(wait?: CapacityWait): Promise<void> | undefined {
    return this.outbox.flush(wait);
  }

  stop(): Promise<unknown> | undefined {
    this.client.isStopping = true;
    this.outbox.unreportedError = undefined;
    return this.server.stop();
  }

  drain(): Promise<void> | undefined {
    return this.client.jobs.waitForIdle() ?? this.forwarder.inFlight.waitForIdle();
  }

  async close(): Promise<void> {
    const { connection, outbox } = this;
    clearInterval(this.heartbeatTimer);
    this.gaps.endOutage();
    this.barrier.close();
    this.membership.close();
    this.registry.close();
    // Not subject to the timeout, which a stalled process would reach before it has sent its last acknowledgements.
    await outbox.waitForTick();
    if (connection.isOnline) await completesWithin(CLOSE_TIMEOUT_MS, Promise.resolve(outbox.waitForConfirmation()));
    connection.close();
    outbox.close();
    this.subscriptions.close();
    // Again, for the peers and lookups that were added during the wait.
    this.registry.close();
    await callAsync(() => connection.transport.close());
  }

  countUnfinished(): number {
    return this.outbox.unconfirmedCount + this.client.jobs.count + this.forwarder.inFlight.count;
  }

  private connect(inbound: InboundDispatcher): void {
    const { connection, subscriptions } = this;
    claimTransport(connection.transport);
    connection.transport.setMessageHandler((bytes) => inbound.push(bytes));
    this.heartbeatTimer = setInterval(() => {
      this.registry.sendHeartbeat();
      this.membership.sendHeartbeat();
    }, connection.heartbeat).unref();
    // Nothing is sent before the destinations on which replies arrive are confirmed.
    connection.open(() =>
      Promise.all([
        subscriptions.acquire('RESPONSE', getInboxDestination(connection.origin)).confirmed,
        subscriptions.acquire('RESPONSE', connection.source).confirmed,
        subscriptions.acquire('BROADCAST_REQUEST', CONTROL).confirmed,
      ]),
    );
  }

  /** Called at each connection. `membership` is first because it may pause `outbox`. */
  private restoreState(): void {
    this.membership.join();
    this.registry.join();
    this.barrier.resendQueries();
    this.replay.sendQueries();
    this.outbox.sendNow();
    this.sender.resume();
    this.gaps.markConnected();
  }
}

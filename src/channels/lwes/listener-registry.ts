import { type EndpointOptions, parseEndpoint } from '../../common/endpoint.js';

/** The socket that a listener reads, and the part of its traffic that the listener publishes. */
export interface ListenerRecord {
  readonly ip: string;
  readonly port: number;
  readonly interface: string | undefined;
  readonly prefix: string;
  readonly hasFilters: boolean;
}

export interface ListenerRegistration {
  /** Records the port that the listener bound. */
  confirm(port: number): void;
  /** Call when the listener has closed or failed to open. */
  release(): void;
}

interface RegisteredOptions extends EndpointOptions {
  prefix?: string;
  filters?: readonly unknown[];
}

const MAX_CLOSED_CHANNELS = 1024;

const getChannelKey = (record: ListenerRecord): string => `${record.ip} ${record.port} ${record.interface}`;

/** The UDP channels of a router's listeners, from which a gateway derives what its clients may read. */
export class ListenerRegistry {
  /** Called synchronously after each change. */
  readonly observers = new Set<() => void>();
  private readonly active = new Set<ListenerRecord>();
  /** The last listener of each channel, because senders keep sending after it closes. */
  private readonly closed = new Map<string, ListenerRecord>();

  /** Call before the socket is opened, so that observers can first disconnect other readers of the port. */
  register(options: RegisteredOptions): ListenerRegistration {
    const { ip, port, interface: interfaceName } = parseEndpoint(options);
    const { prefix = 'lwes', filters = [] } = options;
    const record = { ip, port, interface: interfaceName, prefix, hasFilters: filters?.length !== 0 };
    let isConfirmed = false;
    this.active.add(record);
    this.notifyObservers();
    return {
      confirm: (boundPort) => {
        isConfirmed = true;
        record.port = boundPort;
        this.notifyObservers();
      },
      release: () => {
        if (this.active.delete(record) && isConfirmed) this.addClosedRecord(record);
        this.notifyObservers();
      },
    };
  }

  hasListener(port: number): boolean {
    return this.active.values().some((record) => record.port === port);
  }

  /** For each channel on `port`: its open listeners or, if it has none, the last one that closed. */
  getChannels(port: number): ListenerRecord[][] {
    const usesPort = (record: ListenerRecord): boolean => record.port === port;
    const channels = Map.groupBy(this.active.values().filter(usesPort), getChannelKey);
    for (const [key, record] of this.closed) if (usesPort(record) && !channels.has(key)) channels.set(key, [record]);
    return [...channels.values()];
  }

  private addClosedRecord(record: ListenerRecord): void {
    const { closed } = this;
    closed.delete(getChannelKey(record));
    closed.set(getChannelKey(record), record);
    if (closed.size > MAX_CLOSED_CHANNELS) closed.delete(closed.keys().next().value as string);
  }

  private notifyObservers(): void {
    for (const observer of this.observers) observer();
  }
}

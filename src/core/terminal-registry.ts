import { parseTerminal } from '../address/syntax.js';
import { ClosedError } from '../common/errors.js';
import { checkChoice, checkKeys, checkName, checkOptional, describeValue } from '../common/validation.js';
import type { Sender, TerminalLabel } from './message.js';
import type { Settings } from './options.js';

const STANDPOINTS = ['publisher', 'subscriber', 'requester', 'responder'] as const;
export type Standpoint = (typeof STANDPOINTS)[number];

export interface TerminalOptions<Kind extends Standpoint = Standpoint, Address extends string = string> {
  standpoint: Kind;
  /** Unique among this router's terminals of one standpoint. Case-sensitive. */
  name: string;
  description?: string;
  /** A terminal string, such as `[acme>eu>orders]`. */
  address: Address;
}

export interface TerminalInfo extends TerminalLabel {
  readonly standpoint: Standpoint;
  /** The router that registered it. */
  readonly instance: Omit<Sender, 'terminal'>;
}

/** The members that the terminals of all four standpoints share. */
export interface Terminal extends TerminalInfo, Disposable {
  /** Unregisters it, and ends its subscriptions or handlers. */
  close(): void;
}

/** A terminal's entry in the registry. */
export class Registration {
  readonly info: TerminalInfo;
  /** The `sender` of its messages. */
  readonly sender: Sender;
  /** Each is called when the terminal closes. */
  readonly closeCallbacks = new Set<() => void>();
  private isClosed = false;

  constructor(standpoint: Standpoint, terminal: TerminalLabel, instance: Sender) {
    this.info = Object.freeze({ standpoint, ...terminal, instance });
    this.sender = Object.freeze({ ...instance, terminal: Object.freeze(terminal) });
  }

  checkOpen(): void {
    if (this.isClosed) throw new ClosedError(`The ${this.info.standpoint} terminal ${describeValue(this.info.name)}`);
  }

  close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    for (const end of this.closeCallbacks) end();
    this.closeCallbacks.clear();
  }
}

const compareText = (a: string, b: string) => Number(a > b) - Number(a < b);

export class TerminalRegistry {
  /** Called after each registration and removal. */
  onChange: ((terminal: TerminalInfo, isOpen: boolean) => void) | undefined = undefined;
  /** Returns the terminals of other nodes. */
  getRemoteTerminals: (() => Iterable<TerminalInfo>) | undefined = undefined;
  private readonly registrations = new Map<string, Registration>();

  constructor(private readonly settings: Settings) {}

  register(options: TerminalOptions): Registration {
    checkKeys('terminal', options, ['standpoint', 'name', 'description', 'address']);
    const { standpoint, name, description = '', address } = options;
    checkChoice('standpoint', standpoint, STANDPOINTS);
    checkName("A terminal's name", name);
    checkOptional('description', description, 'string');
    parseTerminal(address, this.settings.limits);

    const key = `${standpoint} ${name}`;
    this.registrations.get(key)?.close();
    const registration = new Registration(standpoint, { name, description, address }, this.settings.instance);
    registration.closeCallbacks.add(() => {
      this.registrations.delete(key);
      this.onChange?.(registration.info, false);
    });
    this.registrations.set(key, registration);
    this.onChange?.(registration.info, true);
    return registration;
  }

  list(): TerminalInfo[] {
    const all = [
      ...Array.from(this.registrations.values(), ({ info }) => info),
      ...(this.getRemoteTerminals?.() ?? []),
    ];
    return all.sort((a, b) => compareText(a.name, b.name) || compareText(a.standpoint, b.standpoint));
  }
}

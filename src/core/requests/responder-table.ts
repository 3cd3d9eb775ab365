import { AddressIndex } from '../../address/address-index.js';
import { isTerminal, parseAddress, type Syntax } from '../../address/syntax.js';
import { ArgumentError } from '../../common/errors.js';
import { describeValue } from '../../common/validation.js';
import type { Engine } from '../../engine/engine.js';
import type { Responder, ResponderSpec } from './responder.js';

export const acceptsType = (handlerType: string | undefined, requestType: string | undefined): boolean =>
  handlerType === undefined || handlerType === requestType;

/** Orders by name. Among equal names, a responder with a `type` comes first. */
const hasPriority = (a: Responder, b: Responder): boolean =>
  a.name === b.name ? a.settings.type !== undefined : a.name < b.name;

/** This node's responders. A plain target matches by exact name, and a terminal by the terminal rule. */
export class ResponderTable {
  private readonly byTarget = new Map<string, Responder[]>();
  private readonly terminalIds = new Map<Responder, number>();
  private terminals: AddressIndex<Responder> | undefined = undefined;

  constructor(
    private readonly engine: Engine,
    private readonly syntax: Syntax,
  ) {}

  /** Throws if `target` is invalid or already has an equivalent responder. */
  check({ target, name, settings: { type } }: ResponderSpec): void {
    const { terminal, segments } = parseAddress(target, this.syntax);
    if (!terminal && (segments.includes(this.syntax.one) || segments.includes(this.syntax.many))) {
      throw new ArgumentError(
        `The target ${describeValue(target)} contains a wildcard, which requires a terminal address such as [a>>`,
      );
    }
    if (this.byTarget.get(target)?.some((other) => other.name === name && other.settings.type === type)) {
      const ofType = type === undefined ? '' : ` and type ${describeValue(type)}`;
      throw new ArgumentError(`This router already has a handler for the target ${describeValue(target)}${ofType}`);
    }
  }

  add(responder: Responder): void {
    const { target } = responder;
    this.byTarget.set(target, [...this.getByTarget(target), responder]);
    if (!isTerminal(target)) return;
    this.terminals ??= new AddressIndex(this.engine, this.syntax);
    this.terminalIds.set(responder, this.terminals.add(target, responder));
  }

  remove(responder: Responder): void {
    const others = this.getByTarget(responder.target).filter((other) => other !== responder);
    if (others.length > 0) this.byTarget.set(responder.target, others);
    else this.byTarget.delete(responder.target);
    const id = this.terminalIds.get(responder);
    if (id !== undefined) this.terminals?.remove(id);
    this.terminalIds.delete(responder);
  }

  /** Returns the responders that were registered with exactly this `target`. */
  getByTarget(target: string): readonly Responder[] {
    return this.byTarget.get(target) ?? [];
  }

  /** Returns the responder that replies for this node. Throws for a malformed terminal. */
  find(target: string, type: string | undefined): Responder | undefined {
    let best: Responder | undefined;
    for (const responder of (isTerminal(target) ? this.terminals?.match(target) : this.byTarget.get(target)) ?? []) {
      if (acceptsType(responder.settings.type, type) && (!best || hasPriority(responder, best))) best = responder;
    }
    return best;
  }
}

import { ANY_TEXT } from '../java/anchors.js';
import { collectNodes, getSequenceItems, type Lookaround, type PatternNode, sequence } from '../java/tree.js';
import type { Alphabet } from './alphabet.js';
import {
  CharSet,
  type Concatenation,
  DFA,
  type DfaNode,
  type Element,
  NFA,
  type NfaNode,
  type NoParent,
  type ReadonlyNfaNode,
  TooManyNodesError,
} from './refa.js';

/** A state of a DFA over symbols. An undefined successor rejects the input. */
export interface State {
  id: number;
  isAccepting: boolean;
  next: (State | undefined)[];
}

/** An NFA node together with the states of the lookaround automata. A DFA state is a set of configurations. */
interface Configuration {
  node: ReadonlyNfaNode;
  /** The state of each lookbehind's automaton; empty if the pattern has none. */
  lookbehindStates: State[];
  lookaheadStates: State[];
}

/** The limit on configurations, per allowed DFA state. They are more numerous and much cheaper than states. */
const CONFIGURATIONS_PER_STATE = 4;

const findLookbehinds = (tree: PatternNode) =>
  [...collectNodes(tree)].filter(
    (node): node is Lookaround => node.type === 'lookaround' && node.direction === 'behind',
  );
const createKey = (states: State[]) => states.map(({ id }) => id).join();
const acceptsEverySuffix = (state: State) => state.isAccepting && state.next.every((next) => next === state);

/**
 * Builds a DFA with refa, which does not support lookarounds. Each lookaround is an extra symbol in refa's NFA, and is
 * eliminated by running its own DFA in parallel. Throws `TooManyNodesError` if `maxStates` is exceeded.
 */
export class Determinizer {
  readonly #alphabet: Alphabet;
  readonly #maxStates: number;
  readonly #lookarounds: Lookaround[];
  readonly #lookbehinds: Lookaround[];
  readonly #maxSymbol: number;
  readonly #lookaheadCache = new Map<string, State>();
  #stateCount = 0;

  /** The start state of a minimal DFA that accepts the texts that fully match the pattern. */
  readonly start: State;

  constructor(pattern: PatternNode, alphabet: Alphabet, maxStates: number) {
    this.#alphabet = alphabet;
    this.#maxStates = maxStates;
    this.#lookarounds = [...collectNodes(pattern)].filter((node) => node.type === 'lookaround');
    this.#lookbehinds = findLookbehinds(pattern);
    this.#maxSymbol = alphabet.size + this.#lookarounds.length - 1;
    const lookbehindStates = this.#lookbehinds.map(({ body }) =>
      this.#buildAutomaton(sequence(ANY_TEXT, body), [], false),
    );
    this.start = this.#buildAutomaton(pattern, lookbehindStates, false);
  }

  #buildAutomaton(tree: PatternNode, lookbehindStates: State[], negated: boolean): State {
    const options = { maxCharacter: this.#maxSymbol };
    const maxConfigurations = this.#maxStates * CONFIGURATIONS_PER_STATE;
    const nfa = NFA.fromRegex(
      [this.#toRefaConcatenation(tree)],
      options,
      {},
      new NFA.LimitedNodeFactory(maxConfigurations),
    );
    const nodeIds = new Map([...nfa.nodes()].map((node: ReadonlyNfaNode, id) => [node, id]));
    const configurations = new Map<string, Configuration>();

    const intern = (configuration: Configuration): Configuration => {
      const { node, lookbehindStates, lookaheadStates } = configuration;
      const key = `${nodeIds.get(node)} ${createKey(lookbehindStates)} ${createKey(lookaheadStates)}`;
      if (!configurations.has(key)) configurations.set(key, configuration);
      TooManyNodesError.assert(configurations.size, maxConfigurations, 'configurations');
      return configurations.get(key) as Configuration;
    };
    const isFinal = ({ node, lookaheadStates }: Configuration) =>
      nfa.finals.has(node as NfaNode) && lookaheadStates.every(({ isAccepting }) => isAccepting);
    const dfa = DFA.fromTransitionIterator(
      {
        initial: intern({ node: nfa.initial, lookbehindStates, lookaheadStates: [] }),
        getOut: (configuration) => this.#computeTransitions(this.#computeClosure(configuration, intern), intern),
        isFinal: (configuration) => [...this.#computeClosure(configuration, intern)].some(isFinal),
      },
      options,
      new DFA.LimitedNodeFactory(this.#maxStates),
    );
    if (negated) dfa.complement();
    dfa.minimize();
    return this.#convertStates(dfa);
  }

  /** Returns `initial` and every configuration reachable from it through lookarounds, without consuming a character. */
  #computeClosure(initial: Configuration, intern: (configuration: Configuration) => Configuration): Set<Configuration> {
    const reached = new Set([initial]);
    for (const { node, lookbehindStates, lookaheadStates } of reached) {
      for (const [target, symbols] of node.out) {
        for (const [index, lookaround] of this.#lookarounds.entries()) {
          if (!symbols.has(this.#alphabet.size + index)) continue;
          if (lookaround.direction === 'ahead') {
            const nextStates = normalizeStates([...lookaheadStates, this.#getLookaheadState(index, lookbehindStates)]);
            reached.add(intern({ node: target, lookbehindStates, lookaheadStates: nextStates }));
          } else if (lookbehindStates[this.#lookbehinds.indexOf(lookaround)].isAccepting !== lookaround.negated) {
            reached.add(intern({ node: target, lookbehindStates, lookaheadStates }));
          }
        }
      }
    }
    return reached;
  }

  /** Returns the start state of the DFA that must accept the remaining text for the lookahead to succeed. */
  #getLookaheadState(lookaroundIndex: number, lookbehindStates: State[]): State {
    const { body, negated } = this.#lookarounds[lookaroundIndex];
    const relevantStates = findLookbehinds(body).length > 0 ? lookbehindStates : [];
    const key = `${lookaroundIndex} ${createKey(relevantStates)}`;
    if (!this.#lookaheadCache.has(key))
      this.#lookaheadCache.set(key, this.#buildAutomaton(sequence(body, ANY_TEXT), relevantStates, negated));
    return this.#lookaheadCache.get(key) as State;
  }

  #computeTransitions(
    closure: Set<Configuration>,
    intern: (configuration: Configuration) => Configuration,
  ): Map<Configuration, CharSet> {
    const transitions = new Map<Configuration, Set<number>>();
    for (const configuration of closure) {
      for (const [node, symbols] of configuration.node.out) {
        for (const symbol of symbols.characters()) {
          if (symbol >= this.#alphabet.size) break;
          const lookaheadStates = configuration.lookaheadStates.map(({ next }) => next[symbol]);
          if (!lookaheadStates.every((state) => state !== undefined)) continue;
          // Only a lookbehind that can never match has no next state.
          const lookbehindStates = configuration.lookbehindStates.map((state) => state.next[symbol] ?? state);
          const target = intern({ node, lookbehindStates, lookaheadStates: normalizeStates(lookaheadStates) });
          transitions.set(target, (transitions.get(target) ?? new Set()).add(symbol));
        }
      }
    }
    return new Map([...transitions].map(([target, symbols]) => [target, this.#createSymbolSet(symbols)]));
  }

  #createSymbolSet(symbols: Iterable<number>): CharSet {
    return CharSet.fromCharacters(
      this.#maxSymbol,
      [...symbols].sort((a, b) => a - b),
    );
  }

  #convertStates(dfa: DFA): State {
    const states = new Map<DfaNode | undefined, State>();
    for (const node of dfa.nodes())
      states.set(node, { id: this.#stateCount++, isAccepting: dfa.finals.has(node), next: [] });
    for (const [node, state] of states) {
      for (let symbol = 0; symbol < this.#alphabet.size; symbol++) state.next.push(states.get(node?.out.get(symbol)));
    }
    return states.get(dfa.initial) as State;
  }

  #toRefaConcatenation(tree: PatternNode): NoParent<Concatenation> {
    return { type: 'Concatenation', elements: getSequenceItems(tree).map((item) => this.#toRefaElement(item)) };
  }

  #toRefaElement(tree: PatternNode): NoParent<Element> {
    switch (tree.type) {
      case 'chars':
        return { type: 'CharacterClass', characters: this.#createSymbolSet(this.#alphabet.getSymbols(tree.set)) };
      case 'lookaround':
        return {
          type: 'CharacterClass',
          characters: this.#createSymbolSet([this.#alphabet.size + this.#lookarounds.indexOf(tree)]),
        };
      case 'repeat':
        return {
          type: 'Quantifier',
          alternatives: [this.#toRefaConcatenation(tree.body)],
          lazy: false,
          min: tree.min,
          max: tree.max,
        };
      case 'alternation':
        return { type: 'Alternation', alternatives: tree.items.map((item) => this.#toRefaConcatenation(item)) };
      default:
        return {
          type: 'Alternation',
          alternatives: [this.#toRefaConcatenation(tree.type === 'anchor' ? tree.body : tree)],
        };
    }
  }
}

/**
 * Removes duplicates and lookaheads that have already succeeded, and sorts the rest so that equal configurations have
 * equal keys.
 */
function normalizeStates(lookaheadStates: State[]): State[] {
  return [...new Set(lookaheadStates)].filter((state) => !acceptsEverySuffix(state)).sort((a, b) => a.id - b.id);
}

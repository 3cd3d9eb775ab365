// An ESM import would first scan refa's 1 MB of CommonJS for export names, which takes three times as long as loading
// it.
import type * as Refa from 'refa';
import { requireRefa } from '../../packaging/libraries.js';

export const { CharSet, DFA, NFA, TooManyNodesError } = requireRefa();
export type CharSet = Refa.CharSet;
export type DFA = Refa.DFA;
export type NFA = Refa.NFA;
export type { Concatenation, Element, NoParent } from 'refa';
export type DfaNode = Refa.DFA.Node;
export type NfaNode = Refa.NFA.Node;
export type ReadonlyNfaNode = Refa.NFA.ReadonlyNode;

import { foldCase } from '../address/syntax.js';
import { KIND_PREFIXES, type MessageKind } from './transport.js';

/** What a subscription matches: the destination `text`, or with `isPrefix` the events whose first segment is `text`, or all. */
export type Selector = { readonly key: string; readonly kind: MessageKind } & (
  | { readonly isPrefix: false; readonly text: string }
  | { readonly isPrefix: true; readonly text: string | undefined }
);

export const getExactKey = (kind: MessageKind, destination: string): string => KIND_PREFIXES[kind] + destination;

export const getPrefixKey = (segment: string | undefined): string =>
  segment === undefined ? '*' : `*:${foldCase(segment)}`;

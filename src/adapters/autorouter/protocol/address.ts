import { foldCase } from '../../../address/syntax.js';
import type { Problem } from './problems.js';

export const MAX_ADDRESS_BYTES = 190;
const MAX_INSTANCE_BYTES = 32;
const MAX_OBJECT_BYTES = 108;
const MAX_PARENTS_BYTES = 108;
const MAX_NODE_BYTES = 48;

const NAME = '(?!\\.)[a-z0-9_.:+=$*-]+';
const LEVEL = new RegExp(`^(?:(${NAME})?#)?(${NAME})$`);
const NODE = /^[a-z0-9_:][a-z0-9_.:-]*$/;

/** `[instance#]object[/[instance#]parent]…[@node]`, in lower case. */
export interface Address {
  /** The address without `@node`. */
  readonly path: string;
  readonly instance: string | undefined;
  readonly object: string;
  /** Innermost first. */
  readonly parents: readonly string[];
  readonly node: string | undefined;
  /** The outermost object, which is the client that receives the message. */
  readonly client: string;
  /** `instance#client`, if the outermost object has an instance. */
  readonly clientInstance: string | undefined;
  readonly isWildcard: boolean;
  readonly isRouter: boolean;
}

export const isNodeName = (text: string): boolean => text.length <= MAX_NODE_BYTES && NODE.test(text);

export const formatAddress = ({ path, node }: Address): string => (node === undefined ? path : `${path}@${node}`);

function parseLevel(text: string): { instance: string | undefined; object: string } | Problem {
  const [, instance, object] = LEVEL.exec(text) ?? [];
  if (object === undefined) return 'bad_address';
  if (object.length > MAX_OBJECT_BYTES || instance?.length > MAX_INSTANCE_BYTES) return 'address_part_too_long';
  return { instance: instance === object ? undefined : instance, object };
}

export function parseAddress(text: string, routerName: string): Address | Problem {
  const [path, node, secondNode] = foldCase(text).split('@');
  if (node?.length > MAX_NODE_BYTES) return 'address_part_too_long';
  if (secondNode !== undefined || (node && !isNodeName(node))) return 'bad_address';
  const [first, ...parents] = path.split('/');
  if (parents.at(-1) === routerName) parents.pop();
  if (parents.join('/').length > MAX_PARENTS_BYTES) return 'address_part_too_long';
  const inner = parseLevel(first);
  if (typeof inner === 'string') return inner;
  let outer = inner;
  for (const parent of parents) {
    const level = parseLevel(parent);
    if (typeof level === 'string') return level;
    outer = level;
  }
  return {
    path,
    instance: inner.instance,
    object: inner.object,
    parents,
    node: node || undefined,
    client: outer.object,
    clientInstance: outer.instance && `${outer.instance}#${outer.object}`,
    isWildcard: outer.object.includes('*'),
    isRouter: inner.object === routerName && inner.instance === undefined && parents.length === 0,
  };
}

/** Compiles `pattern`, in which `*` matches any text, to a predicate that never backtracks. */
export function compileWildcard(pattern: string): (name: string) => boolean {
  const [prefix, ...middle] = pattern.split('*');
  const suffix = middle.pop() ?? '';
  return (name) => {
    let offset = prefix.length;
    for (const part of middle) {
      offset = name.indexOf(part, offset);
      if (offset < 0) return false;
      offset += part.length;
    }
    return offset <= name.length - suffix.length && name.startsWith(prefix) && name.endsWith(suffix);
  };
}

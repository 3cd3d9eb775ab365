// The destinations that only Hotrail uses, so that a Java node never receives a frame.
import { foldCase, isTerminal } from '../address/syntax.js';
import { INTERNAL_PREFIX as OWN } from '../transports/transport.js';

/** Presence messages, replay queries and cancellations. Every node subscribes to it. */
export const CONTROL = `${OWN}control`;
export const META = `${OWN}meta`;
/** Broadcasts and gathers for any terminal. */
export const TERMINALS = `${OWN}terminals`;

/** Replies and other messages for the one router with this `origin`. */
export const getInboxDestination = (origin: number): string => `${OWN}node.${origin}`;
export const EVENTS_PREFIX = `${OWN}events.`;
export const getEventDestination = (firstSegment: string): string => EVENTS_PREFIX + foldCase(firstSegment);
/** Request and broadcast frames for a `target` that is not a terminal. */
export const getTargetDestination = (target: string): string => `${OWN}target.${target}`;
/** The queue for requests that a worker of another type forwards. An empty `type` is for untyped handlers. */
export const getTypedQueue = (target: string, type = ''): string => `${OWN}type.${type.length}:${type}.${target}`;

/** `address` must be valid. */
export function getFirstSegment(address: string): string {
  if (isTerminal(address)) return address.slice(1, address.indexOf('>'));
  const dotIndex = address.indexOf('.');
  return dotIndex < 0 ? address : address.slice(0, dotIndex);
}

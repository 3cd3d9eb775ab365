import { AddressIndex } from '../../address/address-index.js';
import { ArgumentError } from '../../common/errors.js';
import { checkKeys, createArgumentError, describeValue, isObject } from '../../common/validation.js';
import type { Meta } from '../../core/retention/meta.js';
import { defaultEngine } from '../../engine/load.js';
import type { ServeFlags } from './flags.js';

/** Whether `address`, which may itself be a pattern, is a subset of `pattern`. */
function coversAddress(pattern: string, address: string, { router }: ServeFlags): boolean {
  const index = new AddressIndex<true>(defaultEngine, router);
  index.add(pattern, true);
  return index.match(address).length > 0;
}

/** Builds the router's `topics` option. The router accepts any key as meta; the file nests it, to detect typos. */
export function getDeclaredTopics(flags: ServeFlags): Record<string, Meta> {
  const { topics = {}, persist = [] } = flags;
  const undeclaredPatterns = persist.filter((pattern) => !Object.hasOwn(topics, pattern));
  const declared = Object.entries(topics).map(([pattern, entry]) => {
    const name = `topics[${describeValue(pattern)}]`;
    checkKeys(name, entry, ['retain', 'persistent', 'meta']);
    const { meta = {}, ...retention } = entry;
    if (!isObject(meta)) throw createArgumentError(`${name}.meta`, 'an object', meta);
    if (persist.includes(pattern)) retention.persistent = true;
    // Only one declaration applies to a topic, so one of the two would be ignored.
    const overlapping = persist.find(
      (other) => coversAddress(other, pattern, flags) || coversAddress(pattern, other, flags),
    );
    if (overlapping !== undefined && !persist.includes(pattern)) {
      const remedy = 'list both under topics, the narrower first, and set persistent on each as required';
      throw new ArgumentError(`${name} overlaps --persist ${describeValue(overlapping)}; ${remedy}`);
    }
    return [pattern, { ...meta, ...retention }];
  });
  return Object.fromEntries([...undeclaredPatterns.map((pattern) => [pattern, { persistent: true }]), ...declared]);
}

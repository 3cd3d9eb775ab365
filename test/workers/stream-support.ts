import { createMemoryBus } from 'hotrail';
import { setUp } from '../streams/behavior/harness.js';
import { collectMessages, createModuleUrl } from './support.js';

/** Opens the streams `events` and `target` on a memory bus, and collects the live messages on `out`. */
export async function setUpStream(streamOptions = {}) {
  const bus = createMemoryBus();
  const site = await setUp(
    { createSite: () => () => ({ transport: bus.transport() }) },
    { key: 'user', ...streamOptions },
  );
  const { router, stream } = site;
  const subscribe = (source, options = {}, pattern = '*') =>
    stream.subscribe(pattern, { group: 'main', worker: createModuleUrl(source), threads: 1, ...options });
  return { ...site, subscribe, target: await router.openStream('target'), out: collectMessages(router, 'out') };
}

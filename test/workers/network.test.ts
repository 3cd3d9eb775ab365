import { lwes } from 'hotrail';
import { expect, test } from 'vitest';
import { createTestRouter, describeTransports } from '../cluster/support.js';
import {
  collectMessages,
  createModuleUrl,
  createSharedFlags,
  getBlockCount,
  getValues,
  range,
  release,
  waitUntil,
} from './support.js';

describeTransports((newBus, name) => {
  const pair = () => {
    const transport = newBus();
    return [createTestRouter({ name: 'front', transport: transport() }), createTestRouter({ transport: transport() })];
  };

  test("another node's events are handled in threads, and what they publish reaches it", async () => {
    const [front, back] = pair();
    const out = [];
    const source = `export default ({ value, sender }, { publish }) => publish('out', [sender.name, value.get('n')])`;
    await front.subscribe('out', ({ value }) => out.push(value)).ready;
    await back.subscribe('in', { worker: createModuleUrl(source), threads: 1 }).ready;
    const local = collectMessages(back, 'out', { local: true });
    for (const n of range(200)) front.publish('in', lwes.view(lwes.encode('Count', { n })));
    await waitUntil(() => expect(out).toEqual(range(200).map((n) => ['front', n])));
    expect(getValues(local)).toEqual(out);
  });

  // NATS pushes requests, and has no queue to leave them in.
  if (name === 'nats') return;

  test('a handler whose queue is full leaves requests with the broker, for another node', async () => {
    const [front, back] = pair();
    const flags = createSharedFlags();
    const worker = createModuleUrl(`
      let flags;
      export const setup = ({ data }) => { flags = data; };
      export default (_, { source }) => (block(flags), source)`);
    await back.handle('work', { worker, threads: 1, data: flags, maxQueuedBytes: 1 }).ready;
    const first = front.request('work');
    await waitUntil(() => expect(getBlockCount(flags)).toBe(1));
    let answered = 0;
    // One pull may already be waiting at the broker.
    const rest = [];
    for (const _ of range(20)) {
      rest.push(front.request('work').finally(() => answered++));
      await front.flush();
    }
    front.handle('work', () => 'spare');
    await waitUntil(() => expect(answered).toBeGreaterThan(10));
    release(flags);
    expect(await first).toBe(front.nodeId);
    await Promise.all(rest);
  });
});

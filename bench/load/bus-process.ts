// The child process that handles requests or subscribes to events.
import type { SerializerName } from 'hotrail';
import { GATHERED_NODES, getValueNumber } from '../workloads/bus-values.ts';
import { createBusNode } from './bus-nodes.ts';
import { serveParent } from './child.ts';

const [role, contender, url, serializer, root] = process.argv.slice(2);
const createNode = () => createBusNode(contender, url, serializer as SerializerName);
const echo = (value: unknown) => value;
const node = await createNode();
let [count, sum, expectedCount] = [0, 0, 0];
let onExpectedCount = () => {};

if (role === 'worker') await node.handle?.(echo);
else if (role === 'redelivering') await node.handleWithRedelivery?.(echo);
else if (role === 'responder') await node.handle?.(echo, '[acme>>stock]');
else if (role === 'gathered') {
  const others = await Promise.all(Array.from({ length: GATHERED_NODES - 1 }, createNode));
  for (const responder of [node, ...others]) await responder.handleGathers?.(echo);
} else {
  await node.subscribe?.(root, (value) => {
    sum += getValueNumber(value);
    if (++count === expectedCount) onExpectedCount();
  });
}

/** Replies when `total` events have been received. */
serveParent<number>('ready', async (total) => {
  expectedCount = total;
  if (count < total) await new Promise<void>((resolve) => (onExpectedCount = resolve));
  return { sum };
});

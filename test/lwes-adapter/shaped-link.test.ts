import { expect, test } from 'vitest';
import { describeInNamespace } from '../support/namespace.js';
import { sendSizes } from './support.js';

/** Its queue holds 800 of these datagrams, and silently drops the rest. */
const SHAPER = 'tc qdisc add dev lo root tbf rate 4mbit burst 16k limit 64k';

function defineTests() {
  test('a sender blocks before small datagrams overflow the queue', async () => {
    const { received, sent } = await sendSizes(Array(2000).fill(40));
    // A shaper releases packets on any processor, so they can be reordered.
    expect(received.sort()).toEqual(sent.sort());
  });
}

describeInNamespace(import.meta.url, 'a shaped link', defineTests, SHAPER);

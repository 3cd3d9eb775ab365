import assert from 'node:assert';
import mqemitter from 'hotrail/mqemitter';
import abstractTests from 'mqemitter/abstractTest.js';
import { expect, it } from 'vitest';

/** Gives mqemitter's suite the part of node:test's context that it uses, with the planned count enforced. */
function test(name: string, body) {
  it(name, async () => {
    let planned: number | undefined;
    let assertionCount = 0;
    const counted = new Proxy(assert, {
      get:
        (target, check) =>
        (...values) => {
          assertionCount++;
          target[check](...values);
        },
    });
    await body({ assert: counted, fail: assert.fail, plan: (count) => (planned = count) });
    if (planned !== undefined) expect(assertionCount).toBe(planned);
  });
}

abstractTests({ builder: mqemitter, test });

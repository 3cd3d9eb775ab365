import { createMemoryBus } from 'hotrail';
import { testTransport } from 'hotrail/testing';
import { describe, expect, test } from 'vitest';
import { createMinimalBus, describeTransports } from './support.js';

describeTransports((createBus) => {
  let transport;
  testTransport(test, () => {
    transport ??= createBus();
    return transport();
  });
});

describe('four operations', () => testTransport(test, createMinimalBus().transport));

test('the suite fails a transport that delivers a request to every worker', async () => {
  const bus = createMemoryBus();
  const toFanOutKind = (kind) => (kind === 'REQUEST' ? 'EVENT' : kind);
  const cases = new Map();
  testTransport(
    (name, run) => cases.set(name, run),
    () => {
      const inner = bus.transport();
      return {
        send: (kind, destination, bytes) => inner.send(toFanOutKind(kind), destination, bytes),
        subscribe: (kind, destination) => inner.subscribe(toFanOutKind(kind), destination),
        setMessageHandler: (handler) => inner.setMessageHandler(handler),
        close: () => inner.close(),
      };
    },
  );
  await expect(cases.get('each request reaches one subscriber')()).rejects.toThrow('deep-equal');
});

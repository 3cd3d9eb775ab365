import { lwes } from 'hotrail';
import { expect, test } from 'vitest';
import { describeInNamespace } from '../support/namespace.js';
import { setUp, waitUntil } from './harness.js';

describeInNamespace(import.meta.url, "other addresses of an unexposed listener's traffic", () => {
  test.each([
    [{ ip: '0.0.0.0' }, '127.0.0.1'],
    [{ ip: '::' }, '127.0.0.2'],
    [{ ip: '::' }, '::1'],
    [{ ip: '0.0.0.0' }, '239.1.2.3'],
    [{ ip: '239.1.2.3' }, '239.1.2.3'],
    [{ ip: '239.1.2.3', interface: 'lo' }, '239.1.2.3'],
    [{ ip: '239.1.2.3' }, '::ffff:239.1.2.3'],
  ])('a listener on %j closes and rejects clients of %s', async (address, ip) => {
    const { router, gateway, channel, subscribe, getConfigError } = await setUp({ expose: ['agg.*'] });
    const client = await subscribe({ ip });
    await lwes.listen(router, { port: channel.port, ...address });
    expect((await client.closed).code).toBe(1008);
    expect(await getConfigError({ ip })).toContain('not exposed');
    expect(gateway.stats()).toMatchObject({ subscribed: 0, closed: { notExposed: 1 } });
  });

  test('another group on the same port stays readable', async () => {
    const { router, gateway, channel, subscribe } = await setUp({ expose: ['agg.*'] });
    await lwes.listen(router, { port: channel.port, ip: '239.1.2.3' });
    await subscribe({ ip: '239.1.2.4' });
    await waitUntil(() => expect(gateway.stats().subscribed).toBe(1));
  });
});

import { lwes } from 'hotrail';
import { redisTransport } from 'hotrail/redis';
import { describe, expect, test } from 'vitest';
import { startScript } from '../cli/command.js';
import { createTemporaryDirectory, findFreeUdpPort, range, setUp, waitUntil } from '../gateway/harness.js';
import { post } from '../http/harness.js';
import { blockEventLoop, openEmitter } from '../lwes-adapter/support.js';
import { startTestBroker } from '../support/servers.js';
import { executablePath, findOverflows, measureContrasts, useBrowser } from './page-support.js';

const MARKUP = '<img src=x onerror="document.title=1">';
const LONG_PREFIX = 'Advertising::Auction::Bidder::Response::';
const matchText = (text: string) => expect.stringContaining(text);
const POSITIVE_NUMBER = expect.stringMatching(/^[\d,.]*[1-9]/);

function throwError(message: string) {
  throw new Error(message);
}

/** Starts a router with a stream of 3 messages, whose group `warehouse` fails with `MARKUP` and retries. */
async function setUpFailingGroup(options) {
  const harness = await setUp(options, undefined, { store: createTemporaryDirectory() });
  const stream = await harness.router.openStream('events', { partitions: 1 });
  for (const index of range(3)) stream.publish('ad.click', index);
  await stream.flush();
  stream.subscribe('ad.*', () => throwError(MARKUP), { group: 'warehouse' });
  await waitUntil(async () => expect((await stream.getInfo()).groups.warehouse?.lastError).toBeDefined());
  return { ...harness, stream };
}

describe.skipIf(!executablePath)('the live page', { timeout: 60_000 }, () => {
  const openPage = useBrowser();

  test('shows the traffic, escapes markup, and makes no request to another server', async () => {
    const { router, gateway, subscribe, emit, emitter, channel } = await setUp();
    router.terminal({ standpoint: 'publisher', name: MARKUP, address: '[acme>orders]' });
    await subscribe({ batchSize: 1000, label: MARKUP });
    const { page, requests, waitForText, waitForRow, clickButton } = await openPage(gateway.pageUrl);
    await clickButton('Watch');
    await waitUntil(() => expect(gateway.stats().subscribed).toBe(2));
    await emitter.send(Buffer.from('invalid'), channel);
    await emit(MARKUP, { [MARKUP]: MARKUP, id: 2n ** 63n - 1n });
    await waitForRow('#names', { Name: MARKUP });
    await waitForText('#events', `${MARKUP}${MARKUP}=${JSON.stringify(MARKUP)} id=9223372036854775807 `);
    await page.click('summary');
    await waitForText('.fields', MARKUP + MARKUP);
    await waitForRow('#terminals', { Name: MARKUP, Address: '[acme>orders]' });
    await waitForRow('#drops', { Counter: matchText('lwes.malformed'), Total: '1' });
    await waitForRow('#incidents', {
      'Peer or subscription': `127.0.0.1:${emitter.port}`,
      Cause: matchText('truncated'),
    });
    await waitForRow('#clients', { Peer: matchText(MARKUP), Source: `127.0.0.1:${channel.port}`, Queued: '1' });
    await waitForText('#received-total', '1 in total');
    expect([await page.locator('main img').count(), await page.locator('canvas').count()]).toEqual([0, 2]);
    expect(requests.filter((url) => !url.startsWith(gateway.pageUrl))).toEqual([]);
  });

  test("shows the event of the demo's curl command", async () => {
    const { output } = startScript('examples/demo.ts', ['--port', '0', '--udp-port', String(await findFreeUdpPort())]);
    await waitUntil(() => expect(output.stdout).toContain('curl'));
    const [, pageUrl, body, url] = /Live page +(\S+).*curl -d '(.*?)' (\S+)/s.exec(output.stdout) ?? [];
    const { waitForText } = await openPage(pageUrl);
    await waitForText('#events', 'count');
    await post(url, body);
    await waitForText('#events', 'http.greeting');
  });

  test('lists a closed slow client and a failing subscriber', async () => {
    const { router, gateway, subscribe } = await setUp({
      expose: ['t.*', 'big'],
      maxClientBytes: 200_000,
      drainTimeout: 1,
    });
    const slowClient = await subscribe('{subscribe: ["big"], batchSize: 1}', '/', { isPaused: true });
    await waitUntil(() => {
      for (const _ of range(20)) router.publish('big', 'x'.repeat(50_000));
      expect(gateway.stats().closed.slow).toBe(1);
    });
    router.subscribe('t.*', () => throwError(MARKUP), { name: 'billing' });
    for (const index of range(3)) router.publish('t.a', index);
    const { waitForRow } = await openPage(gateway.pageUrl);
    await waitForRow('#clients', { Source: 'big', State: 'Closed: slow' });
    const dropped = matchText(`${gateway.stats().dropped.slow} events dropped`);
    await waitForRow('#incidents', { Cause: dropped, 'Option to change': '--max-client-bytes' });
    await waitForRow('#incidents', {
      'Peer or subscription': 'Subscription billing on t.*',
      Cause: `Error: ${MARKUP}`,
      Count: '3',
    });
    slowClient.ws.terminate();
  });

  test('names a client that misses a ping, with the number of events that it did not confirm', async () => {
    const { gateway, subscribe, emit } = await setUp({ pingInterval: 500 });
    const silentClient = await subscribe({ label: 'silent' }, '/', { autoPong: false });
    await emit('Click');
    await silentClient.closed;
    const { waitForRow, waitForText } = await openPage(gateway.pageUrl);
    await waitForRow('#incidents', {
      'Peer or subscription': expect.stringMatching(/^Client 127\.0\.0\.1:\d+ \(silent\)$/),
      Cause: matchText('ping: 0 events dropped, 1 sent but unconfirmed'),
      'Option to change': '--ping-interval',
    });
    await waitForRow('#drops', { Counter: matchText('gateway.unconfirmed'), Total: '1' });
    await waitForText('#dropped-total', '0 in total, 1 unconfirmed');
  });

  test('shows kernelDrops and ringOverflows', async () => {
    const { router, gateway } = await setUp();
    const listener = await lwes.listen(router, { port: 0, ringBytes: 128 * 1024, socketBufferBytes: 4096 });
    const emitter = await openEmitter(listener);
    const datagram = lwes.encode('Flood', { padding: 'x'.repeat(1000) });
    // The pure engine has no receiving thread, so its ring buffer does not fill while the event loop is blocked.
    const keys = router.stats().engine === 'native' ? ['kernelDrops', 'ringOverflows'] : ['kernelDrops'];
    await waitUntil(async () => {
      for (const _ of range(5000)) emitter.send(datagram);
      const flushed = emitter.flush();
      blockEventLoop(20);
      await flushed;
      for (const key of keys) expect(listener.stats()[key]).toBeGreaterThan(0);
    });
    await listener.close();
    const { waitForRow } = await openPage(gateway.pageUrl);
    for (const key of keys) {
      const count = listener.stats()[key].toLocaleString('en');
      await waitForRow('#drops', { Counter: matchText(`lwes.${key}`), Total: count });
      const option = matchText(key === 'kernelDrops' ? 'socketBufferBytes' : 'ringBytes');
      await waitForRow('#incidents', {
        'Peer or subscription': 'Source lwes',
        'Option to change': option,
        Count: count,
      });
    }
  });

  test('warns while the broker is disconnected', async () => {
    const broker = await startTestBroker('redis');
    const { gateway } = await setUp({}, undefined, { transport: redisTransport(broker.url) });
    const { waitForText } = await openPage(gateway.pageUrl);
    await waitForText('#status', 'Live');
    await broker.stop();
    await waitForText('#status', 'Degraded');
    await waitForText('#warning', 'transport');
  });

  test('shows streams, groups, sources and named subscriptions', async () => {
    const { router, gateway, stream } = await setUpFailingGroup({ expose: ['ad.*'] });
    const blocked = Promise.withResolvers();
    router.subscribe('row', () => blocked.promise, { name: 'inserter', concurrency: 1 });
    router.subscribe('tick', () => {}, { name: 'ticker' });
    const producer = router.createProducer({ name: 'kinesis' });
    for (const index of range(5)) producer.publish('row', index);
    const { page, waitForRow } = await openPage(gateway.pageUrl);
    await waitForRow('#streams', { Name: 'events', Messages: '3', Size: matchText('of 1.0 GiB') });
    await waitForRow('#groups', {
      Group: 'warehouseevents',
      Lag: '3',
      Members: '1',
      Retries: POSITIVE_NUMBER,
      'Dead letters': '0',
      'Last error': matchText(MARKUP),
    });
    await waitForRow('#sources', { Name: 'kinesis', Total: '5' });
    await waitForRow('#subscriptions', { Name: 'inserter', Delivered: '1', Backlog: '4' });
    const timer = setInterval(() => producer.publish('tick', 0), 10);
    await waitForRow('#sources', { Name: 'kinesis', 'Per second': POSITIVE_NUMBER });
    await waitForRow('#subscriptions', { Name: 'ticker', 'Per second': POSITIVE_NUMBER });
    clearInterval(timer);
    for (const index of range(3)) stream.publish('ad.click', index);
    await stream.flush();
    await stream.getInfo();
    await waitForRow('#groups', { Lag: '6' });
    expect(await page.getAttribute('.sparkline polyline', 'points')).toMatch(/^0,0\.5 .* 100,0$/);
    blocked.resolve(0);
  });

  test('shows all of an event exactly, and lets the user select and copy it', async () => {
    const { router, gateway } = await setUp({ expose: ['t'] });
    const text = 'a  b\\c\n"d" \u202e123 abc'.padEnd(2707, 'x');
    const attributes = Object.fromEntries(range(120).map((index) => [`key${index}`, index]));
    const value = { text, id: 2n ** 63n - 1n, idText: '9223372036854775807', list: range(1000), ...attributes };
    router.publish('t', value, { headers: { trace: 'abc' } });
    const { page, clickButton, readClipboard, waitForText } = await openPage(gateway.pageUrl);
    await page.click('summary');
    const getField = (key) => page.locator(`dt:text-is("${key}") + dd`);
    expect(await getField('text').textContent()).toBe(text);
    expect(await page.locator('dd').count()).toBe(125);
    expect([await getField('id').textContent(), await getField('id').getAttribute('class')]).toEqual([
      '9223372036854775807',
      'scalar',
    ]);
    expect(await getField('idText').getAttribute('class')).toBe('text');
    expect(JSON.parse(await getField('list').textContent())).toEqual(range(1000));
    expect(await getField('headers.trace').textContent()).toBe('abc');
    const [leftOfFirst, leftOfSecond] = await getField('text').evaluate(({ ownerDocument, lastChild }) =>
      [4, 5].map((offset) => {
        const characterRange = ownerDocument.createRange();
        characterRange.setStart(lastChild, offset);
        characterRange.setEnd(lastChild, offset + 1);
        return characterRange.getBoundingClientRect().left;
      }),
    );
    expect(leftOfFirst).toBeLessThan(leftOfSecond);
    await getField('text').dblclick();
    await getField('text').selectText();
    await page.keyboard.press('Control+C');
    expect([await readClipboard(), await page.locator('.event[open]').count()]).toEqual([text, 1]);
    await clickButton('Copy JSON');
    await waitForText('.details button', 'Copied');
    const json = await readClipboard();
    expect(json).toContain('"id":9223372036854775807,');
    expect(JSON.parse(json)).toMatchObject({ topic: 't', value: { text, key119: 119 }, headers: { trace: 'abc' } });
  });

  test('is usable with only the keyboard', async () => {
    const { router, gateway } = await setUp({ expose: ['t'] });
    router.publish('t', { count: 7 });
    const { page, waitForText } = await openPage(gateway.pageUrl);
    const pressKeys = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    await waitForText('#events', 'count=7');
    await page.focus('#pause');
    await pressKeys('Tab', 'Enter');
    await waitForText('.event[open] .fields', 'count7');
    await page.focus('#use-topics');
    await pressKeys('ArrowLeft', 'Tab', 'Tab', 'Tab', 'Tab', 'Enter');
    expect(await page.getAttribute(':focus', 'aria-label')).toBe('Filter attribute');
    await pressKeys('Tab', 'Tab', 'Enter');
    expect([await page.locator('.filter').count(), await page.getAttribute(':focus', 'id')]).toEqual([0, 'add-filter']);
  });

  test('fits 390, 1024 and 1400 px, and has a text contrast of at least 4.5:1 in both themes', async () => {
    const { router, gateway, emit } = await setUpFailingGroup({ expose: ['ad.*', 'lwes.*'] });
    const listener = await lwes.listen(router, { port: 0 });
    router.subscribe('ad.*', () => {}, { name: LONG_PREFIX.repeat(3) });
    router.terminal({ standpoint: 'publisher', name: LONG_PREFIX, address: `[ad>${'x'.repeat(100)}]` });
    const { page, waitForText, clickButton } = await openPage(gateway.pageUrl);
    await waitForText('#clients', 'Subscribed');
    await emit(`${LONG_PREFIX}A`, { url: `\u202e${'x'.repeat(500)}`, count: 1 }, listener);
    await waitForText('#names', LONG_PREFIX);
    await page.click('summary:has-text("lwes.Advertising")');
    await page.getByText('LWES channel').click();
    await page.getByLabel('Batch size').fill('0');
    await clickButton('Copy config');
    for (const width of [390, 1024, 1400]) {
      await page.setViewportSize({ width, height: 900 });
      await waitUntil(async () => expect(await page.evaluate(findOverflows), `${width} px`).toEqual([]));
      expect((await page.locator('.preview').first().boundingBox()).width).toBeGreaterThan(300);
    }
    await gateway.close();
    await waitForText('#status', 'Offline');
    for (const colorScheme of ['light', 'dark']) {
      await page.emulateMedia({ colorScheme });
      const contrasts = await page.evaluate(measureContrasts);
      expect(contrasts.length).toBeGreaterThan(150);
      expect(
        contrasts.filter(({ ratio }) => ratio < 4.5),
        colorScheme,
      ).toEqual([]);
    }
  });

  test('opens on exposed topics, shows 50 retained ones, counts what it skips, and pauses', async () => {
    const { router, gateway } = await setUp({ expose: ['sensor.*', 'lwes.*'] });
    await lwes.listen(router, { port: 0 });
    for (const index of range(50)) router.publish(`sensor.${index}`, index);
    const { page, waitForText, clickButton } = await openPage(gateway.pageUrl);
    await waitUntil(async () => expect(await page.locator('.event:has-text("(retained)")').count()).toBe(50));
    for (const index of range(20_000)) router.publish('sensor.burst', index);
    await waitUntil(() => expect(gateway.stats().sent + gateway.stats().skipped).toBe(20_050));
    expect(gateway.stats().skipped).toBeGreaterThan(19_000);
    await waitForText('#omitted', `${gateway.stats().skipped.toLocaleString('en')} skipped`);
    await clickButton('Pause');
    const { sent } = gateway.stats();
    // At 20 per second, these span several render intervals.
    await waitUntil(() => {
      router.publish('sensor.late', 0);
      expect(gateway.stats().sent).toBeGreaterThan(sent + 30);
    });
    expect(await page.textContent('#events')).not.toContain('sensor.late');
    await clickButton('Resume');
    await waitForText('#events', 'sensor.late');
  });

  test('resumes after the server restarts without, and then with, exposed topics', async () => {
    const first = await setUp({ expose: ['t'] });
    const { port, pageUrl } = first.gateway;
    const { waitForText } = await openPage(pageUrl);
    await waitForText('#clients', 'Subscribed');
    await first.router.close();
    await waitForText('#warning', 'not responding');
    const second = await setUp({ port });
    await waitForText('#events-error', 'not exposed');
    await second.router.close();
    (await setUp({ port, expose: ['t'] })).router.publish('t', 'again');
    await waitForText('#events', 'again');
    await waitForText('#gap', /from \d\d:\d\d:\d\d to/);
    await Promise.all([waitForText('#events-error', /^$/), waitForText('#status', 'Live')]);
  });

  test('joins no channel unasked, shows long names whole, and lets their rates fall to zero', async () => {
    const { router, gateway, subscribe, emit, channel } = await setUp();
    const client = await subscribe();
    const { page, waitForRow, waitForText } = await openPage(gateway.pageUrl);
    await waitForText('#config', `"port": ${channel.port}`);
    for (const suffix of ['A', 'B']) await emit(LONG_PREFIX + suffix);
    for (const suffix of ['A', 'B']) await waitForRow('#names', { Name: LONG_PREFIX + suffix, Rate: POSITIVE_NUMBER });
    expect(await page.evaluate(findOverflows)).toEqual([]);
    client.ws.close();
    await waitUntil(() => expect(router.stats().doors.lwes).toMatchObject({ channels: 0 }));
    await Promise.all([waitForText('#names', 'No LWES events'), waitForText('#received', /^0$/)]);
    expect(gateway.stats().accepted).toBe(1);
  });

  test('shows each config error beside its field, then watches, copies and restores a valid config', async () => {
    const { gateway, emit, subscribe, channel } = await setUp();
    const { page, waitForText, clickButton, readClipboard } = await openPage(gateway.pageUrl);
    await page.fill('#channel', `127.0.0.1:${channel.port}`);
    await page.getByLabel('Names').fill('Ad, Click');
    await page.getByLabel('Attributes').fill('n');
    await page.getByLabel('Batch size').fill('1');
    await clickButton('Add a filter');
    await page.getByLabel('Filter attribute').fill('n');
    await page.getByLabel('Filter pattern').fill('\\d*9');
    for (const [selector, text] of [
      ['#channel', 'no port'],
      ['#channel', '127.0.0.1:99999'],
      ['#channel', '127.0.0.1:80'],
      ['#max-secs', '0'],
      ['#max-secs', '9999999'],
      ['.filter input:nth-child(2)', '(9'],
    ]) {
      const validText = await page.inputValue(selector);
      await page.fill(selector, text);
      await page.click('#copy');
      await page.waitForSelector(`${selector}[aria-invalid]`);
      expect(await page.isVisible(':has([aria-invalid]) + #config-error')).toBe(true);
      expect(await page.textContent('#copy')).toBe('Copy config');
      await page.fill(selector, validText);
    }
    await clickButton('Watch');
    await clickButton('Copy config');
    await waitForText('#copy', 'Copied');
    const configText = await readClipboard();
    await page.reload();
    await waitForText('#config', configText);
    const [client, timedClient] = [await subscribe(configText), await subscribe()];
    await waitForText('#clients', 'live page');
    await waitUntil(() => expect(gateway.stats().subscribed).toBe(3));
    // A time from the browser's clock would now differ from the receipt time.
    await page.evaluate('Date.now = () => 0');
    for (const [name, n] of [
      ['Ad', 18],
      ['Search', 9],
      ['Click', 19],
    ])
      await emit(name, { n, other: 1 });
    await Promise.all([client.received(1), timedClient.received(3)]);
    expect(client.events()).toEqual([{ name: 'Click', attrs: { n: 19 } }]);
    const receiptTime = new Date(timedClient.values('ReceiptTime')[2]).toISOString().slice(11, 23);
    await waitForText('#events', new RegExp(`^${receiptTime}Clickn=19 $`));
  });

  test('takes a token from the prompt or the address, also in a locked tab, and removes it from the address', async () => {
    const { router, gateway } = await setUp({ token: 'a+b', expose: ['t'] });
    router.publish('t', 'visible');
    const { page, waitForText } = await openPage(`${gateway.pageUrl}?token=wrong`);
    await waitForText('#sign-in-error', 'rejected');
    expect([page.url(), await page.isVisible('main')]).toEqual([gateway.pageUrl, false]);
    await page.getByLabel('Token').fill('a+b');
    await page.keyboard.press('Enter');
    await waitForText('#events', 'visible');
    await page.evaluate('sessionStorage.clear()');
    await waitForText('#status', 'Locked');
    await page.evaluate('location.hash = "token=a+b"');
    await waitForText('#status', 'Live');
    expect(page.url()).toBe(gateway.pageUrl);
  });
});

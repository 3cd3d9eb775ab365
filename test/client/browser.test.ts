import { spawnSync } from 'node:child_process';
import { startGateway } from 'hotrail/gateway';
import { chromium } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { setUp, waitUntil } from '../gateway/harness.js';

const executablePath = spawnSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).stdout.trim();

// A string, because Vitest rewrites the dynamic imports of a function.
const PAGE_SCRIPT = `void import('/client.js').then(async ({ connectGateway }) => {
  const onGap = ({ reason }) => record('gap ' + reason);
  for await (const { value } of connectGateway(location.origin, { subscribe: ['*'], token: 'a+b/c', onGap })) {
    record(value.map((item) => typeof item + ' ' + item).join());
  }
})`;

test.skipIf(!executablePath)(
  'in Chromium, the served client keeps bigints exact and resumes after a restart',
  async () => {
    const options = { expose: ['*'], token: 'a+b/c' };
    const { router, gateway } = await setUp(options);
    router.publish('a', [2n ** 64n - 1n, '1']);
    const browser = await chromium.launch({
      executablePath,
      args: ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
    });
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    const lines = [];
    await page.exposeFunction('record', (line) => lines.push(line));
    await page.goto(`${gateway.pageUrl}healthz`);
    await page.evaluate(PAGE_SCRIPT);
    await waitUntil(() => expect(lines).toEqual(['bigint 18446744073709551615,string 1']));
    await gateway.close();
    router.publish('a', [2]);
    await startGateway(router, { ...options, port: gateway.port });
    await waitUntil(() => expect(lines.slice(1)).toEqual(['gap closed', 'number 2']));
  },
);

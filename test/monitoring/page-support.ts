import { spawnSync } from 'node:child_process';
import { chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { waitUntil } from '../support/wait-until.js';

export const executablePath = spawnSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).stdout.trim();

/** Runs in the page. Shortens the 1 s poll interval, which most assertions would otherwise wait for. */
function shortenPollInterval() {
  const { setTimeout } = globalThis;
  Object.assign(globalThis, { setTimeout: (callback, delay) => setTimeout(callback, delay === 1000 ? 150 : delay) });
}

/** Launches one browser for the suite. Returns a function that opens a page, whose errors fail its test. */
export function useBrowser() {
  let browser;
  beforeAll(async () => {
    const args = ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'];
    browser = await chromium.launch({ executablePath, args });
  }, 60_000);
  afterAll(() => browser?.close());

  return async function openPage(url: string) {
    const context = await browser.newContext({ permissions: ['clipboard-read', 'clipboard-write'], timezoneId: 'UTC' });
    context.setDefaultTimeout(20_000);
    await context.addInitScript(shortenPollInterval);
    const page = await context.newPage();
    const [requests, pageErrors] = [[], []];
    page.on('request', (request) => requests.push(request.url()));
    page.on('pageerror', (error) => pageErrors.push(error.message));
    page.on('console', (line) => /Content Security/.test(line.text()) && pageErrors.push(line.text()));
    onTestFinished(async () => {
      await context.close();
      expect(pageErrors).toEqual([]);
    });
    await page.goto(url);
    return {
      page,
      requests,
      waitForText: (selector: string, text: string | RegExp) =>
        waitUntil(async () => expect(await page.textContent(selector)).toMatch(text)),
      /** Waits for a row of the table that has these texts, by column title. */
      waitForRow: (selector: string, expected: object) =>
        waitUntil(async () =>
          expect(await page.evaluate(readRows, selector)).toContainEqual(expect.objectContaining(expected)),
        ),
      clickButton: (name: string) => page.getByRole('button', { name }).click(),
      readClipboard: () => page.evaluate('navigator.clipboard.readText()'),
    };
  };
}

// The remaining functions run in the page, so each is self-contained.

function readRows(selector) {
  const { document } = globalThis as any;
  return [...document.querySelectorAll(`${selector} tbody tr`)].map((row) =>
    Object.fromEntries([...row.cells].map((cell) => [cell.dataset.title, cell.textContent])),
  );
}

/** Returns the elements that extend beyond their card, or that hide content horizontally. */
export function findOverflows() {
  const { document } = globalThis as any;
  const overflows = [
    ...document.querySelectorAll('html, .card, .card :is(.scroll, td, .name, dd, .u-legend, .u-series)'),
  ].filter((element) => {
    const box = element.getBoundingClientRect();
    const cardBox = (element.closest('.card') ?? element).getBoundingClientRect();
    return (
      box.width > 0 &&
      (element.scrollWidth > element.clientWidth + 1 ||
        box.right > cardBox.right ||
        (box.bottom > cardBox.bottom && element.matches('.u-series')))
    );
  });
  return overflows.map((element) => `${element.tagName} ${element.id} ${element.className}`);
}

/** Returns the WCAG 2 contrast ratio of each visible text, including placeholders, generated text and text on bars. */
export function measureContrasts() {
  const { document, getComputedStyle } = globalThis as any;
  const context = document.createElement('canvas').getContext('2d', { willReadFrequently: true });
  function getLuminance(colors) {
    for (const color of colors) Object.assign(context, { fillStyle: color }).fillRect(0, 0, 1, 1);
    const [red, green, blue] = [...context.getImageData(0, 0, 1, 1).data]
      .map((channel) => channel / 255)
      .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  }
  const contrasts = [];
  for (const element of document.querySelectorAll('body *')) {
    if (!element.checkVisibility() || element.type === 'radio') continue;
    const backgrounds = [];
    let opacity = 1;
    for (let ancestor = element; ancestor; ancestor = ancestor.parentElement) {
      const style = getComputedStyle(ancestor);
      backgrounds.unshift(ancestor.matches('.bar') ? style.getPropertyValue('--bar') : style.backgroundColor);
      opacity *= style.opacity;
    }
    const hasText = element.value || [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
    const styles = ['::before', '::after']
      .map((name) => getComputedStyle(element, name))
      .filter(({ content }) => /".+"/.test(content));
    if (hasText) styles.push(getComputedStyle(element));
    if (element.placeholder) styles.push(getComputedStyle(element, '::placeholder'));
    for (const { color } of styles) {
      const foreground = `color-mix(in srgb, ${color} ${100 * opacity}%, transparent)`;
      const [lower, higher] = [getLuminance(backgrounds), getLuminance([...backgrounds, foreground])].sort(
        (a, b) => a - b,
      );
      contrasts.push({
        element: `${element.tagName} ${element.id} ${element.className}`,
        ratio: (higher + 0.05) / (lower + 0.05),
      });
    }
  }
  return contrasts;
}

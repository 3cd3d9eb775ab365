import { createRouter } from 'hotrail';
import { expect, onTestFinished } from 'vitest';
import { waitUntil } from './wait-until.js';

/** Creates a router that closes with its test, and records the errors passed to `onError` in `errors`. */
export function createTestRouter(options: any = {}) {
  const errors: any[] = [];
  const router: any = createRouter({ onError: (error) => errors.push(error), ...options });
  // Tests leave handlers blocked on purpose, so the timeout is short unless a transport has to disconnect.
  onTestFinished(() => router.close({ timeout: options.transport ? 1000 : 200 }).catch(() => {}));
  return Object.assign(router, { errors });
}

export const getValues = (messages) => messages.map(({ value }) => value);

export const waitForStatus = (router, expected = 'connected') =>
  waitUntil(() => expect(router.stats().network.status).toBe(expected));

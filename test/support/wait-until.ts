import { vi } from 'vitest';

/** Polls `check` until it stops throwing. */
export const waitUntil = (check: () => unknown) => vi.waitFor(check, { timeout: 20_000, interval: 2 });

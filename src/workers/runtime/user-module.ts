import { createArgumentError } from '../../common/validation.js';

type Callback = (...parameters: unknown[]) => unknown;

export interface UserModule {
  readonly handler: Callback;
  readonly setup: Callback | undefined;
  readonly teardown: Callback | undefined;
}

/** Loads ESM or CommonJS. Node detects only some named exports of CommonJS, so `default` is checked too. */
export async function loadModule(url: string): Promise<UserModule> {
  const namespace = await import(url);
  const exported = namespace.default;
  const handler = typeof exported === 'function' ? exported : exported?.default;
  if (typeof handler !== 'function') {
    throw createArgumentError('The default export', 'a function', exported);
  }
  const [setup, teardown] = ['setup', 'teardown'].map((name) => {
    const hook = namespace[name] ?? exported[name];
    if (hook === undefined || typeof hook === 'function') return hook;
    throw createArgumentError(`The export ${name}`, 'a function', hook);
  });
  return { handler, setup, teardown };
}

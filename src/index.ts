import { createLwesApi } from './adapters/lwes/lwes-api.js';
import { matcherFactory } from './address/matcher.js';
import { defaultEngine } from './engine/load.js';
import { createRouterFactory } from './wiring.js';

export * from './public.js';
export const engine = defaultEngine.name;
export const createMatcher = matcherFactory(defaultEngine);
export const createRouter = createRouterFactory(defaultEngine);
export const lwes = createLwesApi(defaultEngine);

import { createLwesApi } from './adapters/lwes/lwes-api.js';
import { matcherFactory } from './address/matcher.js';
import { pureEngine } from './engine/pure/engine.js';
import { createRouterFactory } from './wiring.js';

export * from './public.js';
export const engine = pureEngine.name;
export const createMatcher = matcherFactory(pureEngine);
export const createRouter = createRouterFactory(pureEngine);
export const lwes = createLwesApi(pureEngine);

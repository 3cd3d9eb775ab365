export { PatternError } from './errors.js';
export type { Filter, FilterLimits } from './types.js';

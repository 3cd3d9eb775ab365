export { AddressError, type AddressProblem } from './errors.js';
export type { Matcher, MatcherOptions } from './matcher.js';
export type { AddressLimits } from './syntax.js';

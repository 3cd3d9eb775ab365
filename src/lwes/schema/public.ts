export type { Declaration } from './declaration.js';
export { type Position, SchemaError } from './errors.js';
export type { Schema, Violation } from './schema.js';

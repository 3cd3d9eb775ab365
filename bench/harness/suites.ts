import { readdirSync } from 'node:fs';
import type { Comparison } from './comparison.ts';

const suitesDirectory = new URL('../suites/', import.meta.url);

export const listSuiteNames = (): string[] =>
  readdirSync(suitesDirectory)
    .filter((file) => file.endsWith('.ts'))
    .map((file) => file.slice(0, -'.ts'.length));

export async function loadSuite(name: string): Promise<Comparison[]> {
  return (await import(new URL(`${name}.ts`, suitesDirectory).href)).comparisons;
}

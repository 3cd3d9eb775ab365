import { createRequire } from 'node:module';

export interface BareMatcher {
  add(pattern: string, value: number): unknown;
  remove(pattern: string, value: number): unknown;
  match(topic: string): number[];
}

export function createQlobber(): BareMatcher {
  const { Qlobber } = createRequire(import.meta.url)('qlobber');
  return new Qlobber({ separator: '.', wildcard_one: '?', wildcard_some: '*' });
}

// A handler with a result. Hotrail's publishes it; piscina's returns it.
import type { Message, WorkerContext } from 'hotrail';
import type { Reading } from './checksum.ts';

export const task = ({ id, celsius, site }: Reading) => ({
  id,
  site,
  fahrenheit: celsius * 1.8 + 32,
  hot: celsius > 25,
});

export default function handler({ value }: Message, { publish }: WorkerContext): void {
  const result = task(value as Reading);
  publish(`converted.${result.site}`, result);
}

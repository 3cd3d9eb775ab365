import type { Reading } from './checksum.ts';

export default ({ id, celsius }: Reading) => ({ id, fahrenheit: celsius * 1.8 + 32 });

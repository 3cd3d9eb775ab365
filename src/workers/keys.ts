import { ArgumentError } from '../common/errors.js';
import { convertKeyToString, getProperty } from '../common/message-key.js';
import { describeValue } from '../common/validation.js';

/** FNV-1a with a final mix, cut to 30 bits so that V8 never boxes it. A collision only serializes two keys. */
function hashKey(key: unknown): number {
  const text = typeof key === 'string' ? key : convertKeyToString(key);
  let hash = 0x811c9dc5 | 0;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return Math.imul(hash ^ (hash >>> 15), 0x9e3779b1) >>> 2;
}

/** A key that is undefined in this many messages from the start is probably misspelled. */
const MAX_MISSING_COUNT = 10;

/** Hashes the keys of one pool's messages, and reports once if no message has one. */
export class KeyHasher {
  private missingCount = 0;
  private isChecked = false;

  constructor(
    private readonly option: unknown,
    private readonly onError: (error: Error) => void,
  ) {}

  hashProperty(value: unknown, name: string): number {
    return this.hash(getProperty(value, name));
  }

  hash(key: unknown): number {
    if (key !== undefined) this.isChecked = true;
    else if (++this.missingCount === MAX_MISSING_COUNT) this.reportIfMissing();
    return hashKey(key);
  }

  reportIfMissing(): void {
    if (this.isChecked || this.missingCount === 0) return;
    this.isChecked = true;
    const reason = `The worker's key ${describeValue(this.option)} was undefined in all ${this.missingCount} messages so far`;
    this.onError(new ArgumentError(`${reason}, so they run one at a time on one thread`));
  }
}

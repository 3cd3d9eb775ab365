import type { TrieOptions } from '../../kernels/trie.js';
import { ensureCapacity } from './hash-table.js';

const OPEN_BRACKET = 0x5b;
const CLOSE_BRACKET = 0x5d;
const GREATER_THAN = 0x3e;

/** The segments of the most recently split text. */
export class Segments {
  count = 0;
  isTerminal = false;
  isOpenEnded = false;
  /** The text's code units. A typed array is faster to index than a string. */
  units = new Uint16Array(64);
  /** Segment `i` runs from `bounds[2 * i]` up to `bounds[2 * i + 1]`. */
  bounds: Int32Array = new Int32Array(130);

  constructor(private readonly options: TrieOptions) {}

  /** Returns false if `text` is malformed or exceeds a limit. */
  split(text: string): boolean {
    const { length } = text;
    const { maxAddressBytes, maxAddressSegments, separator, terminals } = this.options;
    if (length > maxAddressBytes) return false;
    if (length * 3 > maxAddressBytes && Buffer.byteLength(text) > maxAddressBytes) return false;
    if (length > this.units.length) {
      this.units = new Uint16Array(length * 2);
      this.bounds = ensureCapacity(this.bounds, length * 4 + 2);
    }
    this.isTerminal = terminals && length > 0 && text.charCodeAt(0) === OPEN_BRACKET;
    this.isOpenEnded = false;
    if (this.isTerminal) {
      if (length < 3) return false;
      const last = text.charCodeAt(length - 1);
      this.isOpenEnded = last === GREATER_THAN;
      if (!this.isOpenEnded && (last !== CLOSE_BRACKET || text.charCodeAt(length - 2) === GREATER_THAN)) return false;
      this.splitOnUnit(text, 1, length - 1, GREATER_THAN);
    } else if (separator.length === 1) {
      this.splitOnUnit(text, 0, length, separator.charCodeAt(0));
    } else {
      this.splitOnString(text, separator);
    }
    return this.count <= maxAddressSegments;
  }

  isEmpty(index: number): boolean {
    return this.bounds[2 * index] === this.bounds[2 * index + 1];
  }

  equals(index: number, text: string): boolean {
    const start = this.bounds[2 * index];
    if (this.bounds[2 * index + 1] - start !== text.length) return false;
    for (let offset = 0; offset < text.length; offset++)
      if (this.units[start + offset] !== text.charCodeAt(offset)) return false;
    return true;
  }

  /** Converts A-Z to lower case. */
  foldCase(): void {
    const { units } = this;
    const end = this.bounds[2 * this.count - 1];
    for (let offset = 0; offset < end; offset++)
      if (units[offset] >= 0x41 && units[offset] <= 0x5a) units[offset] |= 0x20;
  }

  private splitOnUnit(text: string, start: number, end: number, separator: number): void {
    const { units, bounds } = this;
    let boundCount = 1;
    bounds[0] = start;
    for (let offset = start; offset < end; offset++) {
      const unit = text.charCodeAt(offset);
      units[offset] = unit;
      if (unit === separator) {
        bounds[boundCount++] = offset;
        bounds[boundCount++] = offset + 1;
      }
    }
    bounds[boundCount++] = end;
    this.count = boundCount >> 1;
  }

  private splitOnString(text: string, separator: string): void {
    const { units, bounds } = this;
    for (let offset = 0; offset < text.length; offset++) units[offset] = text.charCodeAt(offset);
    let boundCount = 1;
    bounds[0] = 0;
    for (
      let offset = text.indexOf(separator);
      offset >= 0;
      offset = text.indexOf(separator, offset + separator.length)
    ) {
      bounds[boundCount++] = offset;
      bounds[boundCount++] = offset + separator.length;
    }
    bounds[boundCount++] = text.length;
    this.count = boundCount >> 1;
  }
}

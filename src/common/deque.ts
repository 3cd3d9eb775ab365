const MIN_CAPACITY = 8;
const MAX_IDLE_CAPACITY = 1024;

/** A FIFO queue with constant-time operations. Its owner must limit its length. */
export class Deque<T> {
  length = 0;
  private items: (T | undefined)[] = new Array(MIN_CAPACITY);
  private head = 0;

  push(item: T): void {
    if (this.length === this.items.length) this.grow();
    this.items[(this.head + this.length++) & (this.items.length - 1)] = item;
  }

  peek(): T | undefined {
    return this.items[this.head];
  }

  shift(): T | undefined {
    if (this.length === 0) return undefined;
    const { items, head } = this;
    const item = items[head];
    items[head] = undefined;
    this.head = (head + 1) & (items.length - 1);
    if (--this.length === 0 && items.length > MAX_IDLE_CAPACITY) {
      this.items = new Array(MIN_CAPACITY);
      this.head = 0;
    }
    return item;
  }

  private grow(): void {
    const { items, head, length } = this;
    this.items = new Array(length * 2);
    for (let index = 0; index < length; index++) this.items[index] = items[(head + index) & (length - 1)];
    this.head = 0;
  }
}

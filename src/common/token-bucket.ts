/** Gains `tokensPerSecond`, up to `capacity`. The owner subtracts what it uses from `tokenCount`. */
export class TokenBucket {
  private refilledAt = performance.now();

  /** The initial `tokenCount` may exceed `capacity`. */
  constructor(
    private readonly tokensPerSecond: number,
    private readonly capacity: number,
    public tokenCount = capacity,
  ) {}

  /** Adds the tokens gained since the previous call. */
  refill(): void {
    const { tokenCount } = this;
    const now = performance.now();
    const gainedCount = ((now - this.refilledAt) * this.tokensPerSecond) / 1000;
    this.tokenCount = Math.min(Math.max(this.capacity, tokenCount), tokenCount + gainedCount);
    this.refilledAt = now;
  }
}

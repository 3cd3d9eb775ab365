import type { ByteBudget } from './byte-budget.js';

/** The JSON of one large item, stored once for all its recipients. The budget counts it while any of them retains it. */
export class SharedPayload {
  private referenceCount = 0;

  constructor(
    readonly data: Buffer,
    private readonly budget: ByteBudget,
    private readonly onRetainedChange: (isRetained: boolean) => void,
  ) {}

  retain(): void {
    if (this.referenceCount++ > 0) return;
    this.budget.addSharedBytes(this.data.length);
    this.onRetainedChange(true);
  }

  release(): void {
    if (--this.referenceCount > 0) return;
    this.budget.addSharedBytes(-this.data.length);
    this.onRetainedChange(false);
  }
}

import type { Overview } from '../overview-types.js';

/** Over a single poll, a steady rate of one event per second would sometimes measure as 0 or 2. */
const AVERAGED_POLL_COUNT = 3;

/** Computes rates from the totals in the latest overviews. */
export class RateWindow {
  private overviews: Overview[] = [];

  add(overview: Overview): void {
    if (overview.uptime <= (this.overviews.at(-1)?.uptime ?? 0)) this.clear();
    this.overviews = [...this.overviews.slice(-AVERAGED_POLL_COUNT), overview];
  }

  clear(): void {
    this.overviews = [];
  }

  /** Returns the increase per second of a total, or undefined until two overviews have that total. */
  getRate(getTotal: (overview: Overview) => number | undefined): number | undefined {
    const overviews = this.overviews.filter((overview) => getTotal(overview) !== undefined);
    if (overviews.length < 2) return undefined;
    const [oldest, latest] = [overviews[0], overviews[overviews.length - 1]];
    const increase = Math.max(0, Number(getTotal(latest)) - Number(getTotal(oldest)));
    return (1000 * increase) / (latest.uptime - oldest.uptime);
  }
}

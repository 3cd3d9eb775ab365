import type { Overview } from '../overview-types.js';
import { Chart } from './chart.js';
import { getElement, setText } from './dom.js';
import { formatCount, formatDuration, formatRate } from './format.js';
import { RateWindow } from './rate-window.js';
import { StreamTables } from './stream-tables.js';
import { renderTables } from './tables.js';

/** By the id of its tile. */
const TOTAL_GETTERS = Object.entries<(overview: Overview) => number>({
  received: ({ received }) => received,
  routed: ({ routed }) => routed,
  sent: ({ sent }) => sent,
  dropped: ({ drops }) => Object.values(drops).reduce((sum, dropped) => sum + dropped, 0),
});

/** Renders an `Overview` as totals, charts and tables. */
export class Dashboard {
  private readonly ratesChart = new Chart(getElement('rates-chart'), 210, [
    { label: 'In', color: 'received' },
    { label: 'Routed', color: 'routed' },
    { label: 'Sent', color: 'sent' },
  ]);
  private readonly dropsChart = new Chart(getElement('drops-chart'), 110, [{ label: 'Dropped', color: 'dropped' }]);
  private readonly rateWindow = new RateWindow();
  private readonly streamTables = new StreamTables();

  render(overview: Overview): void {
    const { name, engine, uptime, unconfirmed } = overview;
    this.rateWindow.add(overview);
    this.renderRates();
    for (const [id, getTotal] of TOTAL_GETTERS) {
      const suffix = id === 'dropped' && unconfirmed > 0 ? `, ${formatCount(unconfirmed)} unconfirmed` : '';
      setText(`${id}-total`, `${formatCount(getTotal(overview))} in total${suffix}`);
    }
    setText('about', [name, `${engine} engine`, `up ${formatDuration(uptime)}`].filter(Boolean).join(' · '));
    document.title = name ? `${name} · Hotrail` : 'Hotrail';
    renderTables(overview, this.rateWindow);
    this.streamTables.render(overview, this.rateWindow);
  }

  /** Call after a failed poll: the rates are unknown, and the next overview may come from a restarted server. */
  resetRates(): void {
    this.rateWindow.clear();
    this.renderRates();
  }

  private renderRates(): void {
    const rates = TOTAL_GETTERS.map(([, getTotal]) => this.rateWindow.getRate(getTotal));
    for (const [index, [id]] of TOTAL_GETTERS.entries()) setText(id, formatRate(rates[index]));
    this.ratesChart.addSample(rates.slice(0, 3));
    this.dropsChart.addSample(rates.slice(3));
  }
}

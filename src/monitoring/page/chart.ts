import { formatCompact, formatRate, formatTime } from './format.js';
import uPlot from './uplot.js';

export interface SeriesSpec {
  label: string;
  /** The CSS variable that holds its colour. */
  color: string;
}

const MIN_SPAN_SECONDS = 30;
const MAX_SPAN_SECONDS = 300;

const getColor = (name: string) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** The legend shows the value under the pointer, or otherwise the latest value. */
function createLegendFormatter(format: (value: number) => string): uPlot.Series.Value {
  return (plot, value, series, hovered) => {
    const legendValue = hovered === null ? plot.data?.[series].at(-1) : value;
    return typeof legendValue === 'number' ? format(legendValue) : '–';
  };
}

/** Rates over the last five minutes. */
export class Chart {
  private readonly plot: uPlot;
  private readonly times: number[] = [];
  private readonly lines: (number | null)[][];

  constructor(container: HTMLElement, height: number, lines: SeriesSpec[]) {
    const axis = { stroke: () => getColor('muted'), font: '11px Inter, system-ui, sans-serif', ticks: { show: false } };
    const grid = { stroke: () => getColor('line'), width: 1 };
    const getSize = () => ({ width: container.clientWidth, height });
    const formatClock = (seconds: number) => formatTime(seconds * 1000).slice(0, 8);
    const series = lines.map(
      ({ label, color }): uPlot.Series => ({
        label,
        width: 2,
        points: { show: false },
        stroke: () => getColor(color),
        fill: () => `${getColor(color)}14`,
        value: createLegendFormatter(formatRate),
      }),
    );
    const options: uPlot.Options = {
      ...getSize(),
      padding: [8, 28, 0, 0],
      legend: { markers: { stroke: (_plot, index) => `var(--${lines[index - 1]?.color})`, fill: 'none' } },
      cursor: { y: false, drag: { x: false, y: false } },
      series: [{ label: 'Time', value: createLegendFormatter(formatClock) }, ...series],
      scales: {
        x: { range: (_plot, first, last) => [Math.min(first, last - MIN_SPAN_SECONDS), last] },
        y: { range: (_plot, _min, max) => [0, Math.max(2, max * 1.15)] },
      },
      axes: [
        { ...axis, grid: { show: false }, size: 24, space: 90, values: (_plot, ticks) => ticks.map(formatClock) },
        { ...axis, grid, size: 46, values: (_plot, ticks) => ticks.map(formatCompact) },
      ],
    };
    this.lines = lines.map(() => []);
    this.plot = new uPlot(options, [this.times, ...this.lines], container);
    const updateSize = () => container.clientWidth > 0 && this.plot.setSize(getSize());
    // The next frame, because the legend may wrap and so resize `container` again.
    new ResizeObserver(() => requestAnimationFrame(updateSize)).observe(container);
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => this.plot.redraw());
  }

  /** An undefined value adds a gap. */
  addSample(values: (number | undefined)[]): void {
    const now = Date.now() / 1000;
    this.times.push(now);
    for (const [index, line] of this.lines.entries()) line.push(values[index] ?? null);
    const columns: uPlot.AlignedData = [this.times, ...this.lines];
    const expiredCount = this.times.findIndex((time) => time >= now - MAX_SPAN_SECONDS);
    for (const column of [this.times, ...this.lines]) column.splice(0, expiredCount);
    this.plot.setData(columns);
  }
}

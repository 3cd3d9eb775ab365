import type { GroupOverview, Overview } from '../overview-types.js';
import { type Content, createElement, getElement } from './dom.js';
import { formatBytes, formatCount, formatDateTime, formatDuration, formatRate } from './format.js';
import { findByName, sortByName } from './named-rows.js';
import type { RateWindow } from './rate-window.js';
import { createAnnotatedText, createBar, renderRowCount, renderTable } from './table.js';

type LagSample = [uptime: number, lag: number];

const HISTORY_MS = 300_000;
const SVG_NAMESPACE = 'http://www.w3.org/2000/svg';

/** The vertical axis runs from 0 to the highest lag in `samples`. */
function createSparkline(samples: LagSample[]): SVGElement {
  const [startTime] = samples[0];
  const durationMs = Math.max(1, samples[samples.length - 1][0] - startTime);
  const maxLag = Math.max(...samples.map(([, lag]) => lag));
  const points = samples.map(([time, lag]) => `${100 * ((time - startTime) / durationMs)},${1 - lag / (maxLag || 1)}`);
  const line = document.createElementNS(SVG_NAMESPACE, 'polyline');
  line.setAttribute('points', points.join(' '));
  const sparkline = document.createElementNS(SVG_NAMESPACE, 'svg');
  const description = `Lag of at most ${formatCount(maxLag)} in the last ${formatDuration(durationMs)}`;
  const attributes = { viewBox: '0 0 100 1', preserveAspectRatio: 'none', class: 'sparkline', role: 'img' };
  for (const [name, value] of Object.entries(attributes)) sparkline.setAttribute(name, value);
  sparkline.append(Object.assign(document.createElementNS(SVG_NAMESPACE, 'title'), { textContent: description }), line);
  return sparkline;
}

function createLastError({ lastError }: GroupOverview): Content {
  if (!lastError) return '–';
  return createAnnotatedText(createElement('span', 'failure', lastError.cause), formatDateTime(lastError.time));
}

/** Renders streams and their groups, and keeps each listed group's lag for `HISTORY_MS`. */
export class StreamTables {
  private samplesByGroup = new Map<string, LagSample[]>();

  render({ streams, streamCount, uptime }: Overview, rates: RateWindow): void {
    const getRate = (name: string) => rates.getRate((overview) => findByName(overview.streams, name)?.appended);
    const isRecent = ([time]: LagSample) => time > uptime - HISTORY_MS && time < uptime;
    const groups = streams.flatMap((stream) =>
      sortByName(stream.groups).map((group) => {
        const key = JSON.stringify([stream.name, group.name]);
        const samples: LagSample[] = [...(this.samplesByGroup.get(key) ?? []).filter(isRecent), [uptime, group.lag]];
        return { ...group, stream: stream.name, key, samples };
      }),
    );
    this.samplesByGroup = new Map(groups.map(({ key, samples }) => [key, samples]));
    getElement('streams-card').hidden = streams.length === 0;
    renderRowCount('stream-count', streams.length, streamCount);
    renderRowCount(
      'group-count',
      groups.length,
      streams.reduce((sum, { groupCount }) => sum + groupCount, 0),
    );
    renderTable(
      'streams',
      [
        ['Name', 'code primary-cell', ({ name }) => name],
        ['Appends/s', 'number', ({ name }) => formatRate(getRate(name))],
        ['Rejected', 'number', ({ rejected }) => formatCount(rejected)],
        ['Messages', 'number', ({ messageCount }) => formatCount(messageCount)],
        [
          'Size',
          'number',
          ({ byteCount, maxBytes }) =>
            createBar(`${formatBytes(byteCount)} of ${formatBytes(maxBytes)}`, byteCount / maxBytes),
        ],
      ],
      streams,
      '',
    );
    renderTable(
      'groups',
      [
        ['Group', 'code primary-cell', ({ name, stream }) => createAnnotatedText(name, stream)],
        ['Lag over time', '', ({ samples }) => createSparkline(samples)],
        ['Lag', 'number', ({ lag }) => formatCount(lag)],
        ['Oldest', 'number', ({ oldestAge }) => formatDuration(oldestAge)],
        ['Members', 'number', ({ memberCount }) => formatCount(memberCount)],
        ['Retries', 'number', ({ retries }) => formatCount(retries)],
        ['Dead letters', 'number', ({ deadLetters }) => formatCount(deadLetters)],
        ['Last error', 'primary-cell', createLastError],
      ],
      groups,
      'No stream has a group.',
    );
  }
}

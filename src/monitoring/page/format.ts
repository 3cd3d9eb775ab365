const integerFormat = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const compactFormat = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const timeFormat = new Intl.DateTimeFormat('en', {
  hourCycle: 'h23',
  hour: '2-digit',
  minute: '2-digit',
  second: '2-digit',
  fractionalSecondDigits: 3,
});

export const formatCount = (value: number): string => integerFormat.format(value);
export const formatCompact = (value: number): string => compactFormat.format(value);
export const formatOptionalCount = (value?: number): string => (value === undefined ? '–' : formatCount(value));
export const formatRate = (value?: number): string =>
  value && value < 10 ? value.toFixed(1) : formatOptionalCount(value);

/** A publisher may give any number as a timestamp. */
export const formatTime = (millis: number): string => (Math.abs(millis) < 8.64e15 ? timeFormat.format(millis) : '');

/** Includes the date unless it is today. */
export function formatDateTime(millis: number): string {
  const time = formatTime(millis).slice(0, 8);
  const date = new Date(millis);
  if (date.toDateString() === new Date().toDateString()) return time;
  return `${date.toLocaleDateString('en', { month: 'short', day: 'numeric' })}, ${time}`;
}

export function formatBytes(value: number): string {
  if (value < 2 ** 10) return `${value} B`;
  if (value >= 2 ** 30) return `${(value / 2 ** 30).toFixed(1)} GiB`;
  return value < 2 ** 20 ? `${formatCount(value / 2 ** 10)} KiB` : `${(value / 2 ** 20).toFixed(1)} MiB`;
}

export function formatDuration(millis: number): string {
  const minutes = Math.floor(millis / 60_000);
  if (minutes < 1) return `${Math.floor(millis / 1000)} s`;
  if (minutes < 60) return `${minutes} min`;
  return minutes < 2880 ? `${Math.floor(minutes / 60)} h ${minutes % 60} min` : `${Math.floor(minutes / 1440)} days`;
}

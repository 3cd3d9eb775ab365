// The pages decide which results are published: each table with a `Work` column lists them by title.

import { readFileSync, writeFileSync } from 'node:fs';
import type { MetricResult } from './compare.ts';
import { COLUMNS, formatRow } from './report.ts';

const PAGE_URLS = ['README.md', 'docs/performance.md'].map((path) => new URL(`../../${path}`, import.meta.url));
const TABLE_PATTERN = /^(\|(?:.*\|)? Work \|.*\n\|.*\n)((?:\|.*\n)*)/gm;

const splitCells = (line: string): string[] =>
  line
    .split('|')
    .slice(1, -1)
    .map((cell) => cell.trim());

function parseTable(header: string, body: string): { headings: string[]; rows: string[][] } {
  return { headings: splitCells(header.split('\n')[0]), rows: body.trimEnd().split('\n').map(splitCells) };
}

export function listPublishedTitles(): Set<string> {
  const tables = PAGE_URLS.flatMap((url) => [...readFileSync(url, 'utf8').matchAll(TABLE_PATTERN)]);
  return new Set(
    tables
      .map(([, header, body]) => parseTable(header, body))
      .flatMap(({ headings, rows }) => rows.map((cells) => cells[headings.indexOf('Work')])),
  );
}

/** Rewrites the rows that have the title of one of `results`. Columns that are not in `COLUMNS` keep their text. */
export function saveResults(results: MetricResult[]): void {
  function updateTable(_: string, header: string, body: string): string {
    const { headings, rows } = parseTable(header, body);
    const lines = rows.map((cells) => {
      const result = results.find(({ title }) => title === cells[headings.indexOf('Work')]);
      return formatRow(cells.map((cell, index) => (result && COLUMNS[headings[index]]?.(result)) ?? cell));
    });
    return `${header}${lines.join('\n')}\n`;
  }
  for (const url of PAGE_URLS) writeFileSync(url, readFileSync(url, 'utf8').replace(TABLE_PATTERN, updateTable));
}

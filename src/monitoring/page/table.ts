import { type Content, createElement, getElement, setText } from './dom.js';
import { formatCount } from './format.js';

export type Column<Row> = [title: string, className: string, getContent: (row: Row) => Content];

/** Replaces only the cells that changed, so that a text selection in the others is preserved. */
function updateRows(body: HTMLTableSectionElement, rows: HTMLElement[][]): void {
  for (const [rowIndex, cells] of rows.entries()) {
    const row = body.rows[rowIndex] ?? body.insertRow();
    if (row.cells.length !== cells.length) row.replaceChildren(...cells);
    for (const [index, cell] of cells.entries())
      if (!row.cells[index].isEqualNode(cell)) row.cells[index].replaceWith(cell);
  }
  while (body.rows.length > rows.length) body.deleteRow(-1);
}

/** Renders into the table with this `id`. Each cell has its column's title, which narrow layouts show beside it. */
export function renderTable<Row>(id: string, columns: Column<Row>[], rows: Row[], emptyText: string): void {
  const table = getElement<HTMLTableElement>(id);
  const createCells = (row: Row) =>
    columns.map(([title, className, getContent]) => {
      const cell = createElement('td', className, getContent(row));
      cell.dataset.title = title;
      return cell;
    });
  const titles = columns.map(([title, className]) => createElement('th', className, title));
  const emptyCell = Object.assign(createElement('td', 'empty', emptyText), { colSpan: columns.length });
  updateRows(table.createTHead(), rows.length > 0 ? [titles] : []);
  updateRows(table.tBodies[0] ?? table.createTBody(), rows.length > 0 ? rows.map(createCells) : [[emptyCell]]);
}

export function renderRowCount(id: string, visibleCount: number, totalCount: number): void {
  setText(id, visibleCount < totalCount ? `${visibleCount} of ${formatCount(totalCount)}` : formatCount(totalCount));
}

export function createBar(text: string, fraction: number): HTMLElement {
  const bar = createElement('div', 'bar', text);
  bar.style.setProperty('--share', `${(100 * fraction).toFixed(1)}%`);
  return bar;
}

/** A cell's main text with a second line. */
export const createAnnotatedText = (text: Content, annotation: string): HTMLElement =>
  createElement('div', '', text, createElement('small', 'annotation', annotation));

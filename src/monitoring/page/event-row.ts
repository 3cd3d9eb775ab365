import { copyText, createElement } from './dom.js';
import { formatTime } from './format.js';
import { createFieldList, createPreview, stringifyExactly } from './value-view.js';

export interface EventRecord {
  /** Unix milliseconds: when the server received it, or when it was published. */
  time: number;
  name: string;
  isRetained: boolean;
  content: unknown;
  /** The headers and the type of a topic message. */
  metadata: object;
  /** The item as a client of the config receives it. */
  item: unknown;
}

function createDetails({ content, metadata, item }: EventRecord): HTMLElement {
  const button = Object.assign(createElement('button', '', 'Copy JSON'), { type: 'button' });
  const lists = [content, ...(Object.keys(metadata).length > 0 ? [metadata] : [])].map(createFieldList);
  const details = createElement('div', 'details', button, ...lists);
  let jsonElement: HTMLElement | undefined;
  button.addEventListener('click', () => {
    const json = stringifyExactly(item);
    void copyText(json, button, () => (jsonElement ??= details.appendChild(createElement('pre', '', json))));
  });
  return details;
}

/** A listener's message has the value `{ name, attrs }`, and its topic already shows the name. */
function getPreviewValue(content: unknown): unknown {
  const { attrs } = Object(content);
  return attrs?.ReceiptTime !== undefined && Object.keys(content as object).join() === 'name,attrs' ? attrs : content;
}

/** The whole event is rendered when the row is first opened. */
export function createEventRow(record: EventRecord): HTMLElement {
  const { time, name, isRetained, content } = record;
  const retainedLabel = isRetained ? [createElement('span', 'key', '(retained) ')] : [];
  const summary = createElement(
    'summary',
    '',
    createElement('span', 'time', formatTime(time)),
    createElement('span', 'name', name),
    createElement('span', 'preview', ...retainedLabel, ...createPreview(getPreviewValue(content))),
  );
  const row = createElement('details', 'event code', summary);
  summary.addEventListener('click', (event) => {
    const selection = getSelection();
    // A drag that selects text ends with a click. `detail` is 0 for the keyboard.
    const isSelecting = event.detail > 0 && !selection?.isCollapsed && summary.contains(selection?.focusNode ?? null);
    if (isSelecting) event.preventDefault();
  });
  row.addEventListener('toggle', () => row.append(createDetails(record)), { once: true });
  return row;
}

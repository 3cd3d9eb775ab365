// Converts between the form's fields, a gateway config and the state that is stored for a reload.

import { createElement, getElement } from './dom.js';

export interface Filter {
  name: string;
  attribute: string;
  value: string;
}

export type Selection =
  { subscribe: string[] } | { ip: string; port: number; requests: Record<string, string[]>; filters?: Filter[] };

export type Config = Selection & { batchSize: number; maxSecs: number };

export interface FieldValues {
  usesTopics: boolean;
  textsById: Record<string, string>;
  filters: Filter[];
}

const TEXT_FIELD_IDS = ['channel', 'event-names', 'attributes', 'patterns', 'batch-size', 'max-secs'];
/** By the config key with which an error message starts. */
const FIELD_IDS_BY_KEY: Record<string, string> = {
  ip: 'channel',
  port: 'channel',
  requests: 'event-names',
  subscribe: 'patterns',
  batchSize: 'batch-size',
  maxSecs: 'max-secs',
};

export const getInput = (id: string): HTMLInputElement => getElement<HTMLInputElement>(id);

const getListItems = (id: string, separator: string) =>
  getInput(id)
    .value.split(separator)
    .map((item) => item.trim())
    .filter(Boolean);

const getFilterRows = () => document.querySelectorAll('.filter');

function getFilters(): Filter[] {
  return Array.from(getFilterRows(), (row) => {
    const [attribute, value] = row.querySelectorAll('input');
    return { name: '.*', attribute: attribute.value.trim(), value: value.value };
  });
}

function getChannelSelection(): Selection {
  const [, v6, v4 = '', port] = /^(?:\[(.+)\]|([^:]+)):(\d+)$/.exec(getInput('channel').value.trim()) ?? [];
  const names = getListItems('event-names', ',');
  const attributes = getListItems('attributes', ',');
  const filters = getFilters();
  return {
    ip: v6 ?? v4,
    port: Number(port ?? 0),
    requests: Object.fromEntries((names.length > 0 ? names : ['']).map((name) => [name, attributes])),
    ...(filters.length > 0 && { filters }),
  };
}

export function getConfig(): Config {
  const selection = getInput('use-topics').checked
    ? { subscribe: getListItems('patterns', '\n') }
    : getChannelSelection();
  return { ...selection, batchSize: Number(getInput('batch-size').value), maxSecs: Number(getInput('max-secs').value) };
}

/** Returns the row's first input. Removing the row moves the focus to a neighbour, and fires `input` on the form. */
export function addFilterRow(filter?: Filter): HTMLElement {
  const createInput = (ariaLabel: string, placeholder: string, value = '') =>
    Object.assign(createElement('input', ''), { ariaLabel, placeholder, value, required: true });
  const button = Object.assign(createElement('button', 'link', '✕'), {
    type: 'button',
    ariaLabel: 'Remove the filter',
  });
  const attribute = createInput('Filter attribute', 'attribute', filter?.attribute);
  const row = createElement(
    'div',
    'filter',
    attribute,
    createInput('Filter pattern', 'such as .*9', filter?.value),
    button,
  );
  button.addEventListener('click', () => {
    (row.nextElementSibling?.querySelector('input') ?? getElement('add-filter')).focus();
    row.remove();
    getElement('filters').dispatchEvent(new Event('input', { bubbles: true }));
  });
  getElement('filters').append(row);
  return attribute;
}

export function getFieldValues(): FieldValues {
  const textsById = Object.fromEntries(TEXT_FIELD_IDS.map((id) => [id, getInput(id).value]));
  return { usesTopics: getInput('use-topics').checked, textsById, filters: getFilters() };
}

export function setFieldValues({ usesTopics, textsById, filters }: FieldValues): void {
  getInput(usesTopics ? 'use-topics' : 'use-channel').checked = true;
  for (const id of TEXT_FIELD_IDS) getInput(id).value = textsById[id] ?? '';
  for (const filter of filters) addFilterRow(filter);
}

/** Returns the field that the server's error `message` is about, if there is one. */
export function findInvalidField(message: string): HTMLElement | undefined {
  const [, key = '', index = 0, property] = /^(\w+)(?:\[(\d+)\](?:\.(\w+))?)?/.exec(message) ?? [];
  if (key !== 'filters') return Object.hasOwn(FIELD_IDS_BY_KEY, key) ? getElement(FIELD_IDS_BY_KEY[key]) : undefined;
  return getFilterRows()[Number(index)]?.querySelectorAll('input')[property === 'attribute' ? 0 : 1];
}

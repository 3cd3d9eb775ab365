import { COUNTRIES } from './events.ts';

/** A gateway config without its channel and batching. */
export interface Selection {
  requests: Record<string, string[]>;
  filters?: { name: string; attribute: string; value: string }[];
}

const ALL_EVENTS: Selection = { requests: { '': [] } };

/** Distinct for each `index`. Each matches a few percent of the events; half request all attributes, and half three. */
function createFilteredSelection(index: number): Selection {
  const filters = [
    [{ name: '.*', attribute: 'country', value: COUNTRIES[index] }],
    [{ name: 'Ad::.*', attribute: 'id', value: `.*[0-4]${index >> 1}` }],
    [{ name: '.*', attribute: 'url', value: `https://.*item=\\d*[02468]${index >> 1}` }],
    [
      {
        name: 'Ad::(Click|Impression)\\d*',
        attribute: 'country',
        value: COUNTRIES.slice(index - 3, index + 1).join('|'),
      },
      { name: '.*', attribute: 'url', value: '.*[0-4]' },
    ],
  ][index % 4];
  return { requests: { '': index % 8 < 4 ? [] : ['id', 'url', 'country'] }, filters };
}

/** Each matches 1–2% of the events, and requests three attributes. */
function createNarrowSelection(index: number): Selection {
  const id = { name: '.*', attribute: 'id', value: `.*[${index % 10}${Math.floor(index / 10) % 10}]` };
  const countries = [0, 1].map((step) => COUNTRIES[(Math.floor(index / 100) * 2 + step) % COUNTRIES.length]);
  const country = { name: '.*', attribute: 'country', value: countries.join('|') };
  return { requests: { '': ['id', 'url', 'country'] }, filters: [country, id] };
}

/** Every event, but only three attributes. */
export const FEW_ATTRIBUTES: Selection[] = [{ requests: { '': ['id', 'status', 'price'] } }];

/** The second client's pattern counts characters after every vowel, so its DFA exceeds the state limit. */
export const OVERSIZED_DFA_CLIENTS: Selection[] = [
  ALL_EVENTS,
  { requests: { '': [] }, filters: [{ name: '.*', attribute: 'url', value: '.*[aeiou].{20}=1.*' }] },
];

/** Matches most events, with a pattern that is unique to `index`. */
export const createUniqueSelection = (index: number): Selection => ({
  requests: { '': [] },
  filters: [{ name: '.*', attribute: 'url', value: `https://(www|cdn${index})\\.example\\.com/.*` }],
});

/** One client that requests everything, then up to 999 with distinct filters. */
export const createSelections = (count: number): Selection[] => [
  ALL_EVENTS,
  ...Array.from({ length: count - 1 }, (_, index) =>
    index < 20 ? createFilteredSelection(index) : createNarrowSelection(index),
  ),
];

import type { ClientOverview, Overview } from '../overview-types.js';
import { createElement } from './dom.js';
import { formatBytes, formatCount, formatDateTime, formatOptionalCount, formatRate } from './format.js';
import { findByName, sortByName } from './named-rows.js';
import type { RateWindow } from './rate-window.js';
import { createAnnotatedText, createBar, renderRowCount, renderTable } from './table.js';

const UNCONFIRMED_CAUSE = 'Sent to clients whose connections failed; may not have arrived';

function renderDrops({ drops, dropCauses, unconfirmed }: Overview): void {
  const rows = Object.entries(drops).map(([path, total]) => ({ path, total, cause: dropCauses[path] }));
  rows.sort((a, b) => b.total - a.total);
  if (unconfirmed > 0) rows.push({ path: 'gateway.unconfirmed', total: unconfirmed, cause: UNCONFIRMED_CAUSE });
  renderTable(
    'drops',
    [
      ['Counter', 'code', ({ path, cause }) => createAnnotatedText(path, cause)],
      ['Total', 'number', ({ total }) => formatCount(total)],
    ],
    rows,
    'Nothing has been dropped.',
  );
}

function renderNames({ names }: Overview): void {
  renderTable(
    'names',
    [
      ['Name', 'code', ([name, rate]) => createBar(name, rate / names[0][1])],
      ['Rate', 'number', ([, rate]) => formatRate(rate)],
    ],
    names,
    'No LWES events are arriving.',
  );
}

function renderIncidents({ incidents }: Overview): void {
  renderTable(
    'incidents',
    [
      ['Time', 'time', ({ time }) => formatDateTime(time)],
      ['Peer or subscription', 'code primary-cell', ({ subject }) => subject],
      ['Cause', 'primary-cell', ({ cause }) => cause],
      ['Option to change', 'code', ({ option }) => option || '–'],
      ['Count', 'number', ({ count }) => formatCount(count)],
    ],
    incidents,
    'No incidents.',
  );
}

function renderSources({ sources, sourceCount }: Overview, rates: RateWindow): void {
  const getRate = (name: string) => rates.getRate((overview) => findByName(overview.sources, name)?.total);
  renderRowCount('source-count', sources.length, sourceCount);
  renderTable(
    'sources',
    [
      ['Name', 'code primary-cell', ({ name }) => name],
      ['Per second', 'number', ({ name }) => formatRate(getRate(name))],
      ['Total', 'number', ({ total }) => formatCount(total)],
      ['Backlog', 'number', ({ backlog }) => formatOptionalCount(backlog)],
      ['Lost', 'number', ({ lost }) => formatOptionalCount(lost)],
      ['Backpressured', 'number', ({ backpressured }) => formatOptionalCount(backpressured)],
    ],
    sources,
    'No listener or named producer is open.',
  );
}

function renderSubscriptions({ subscriptions, subscriptionCount }: Overview, rates: RateWindow): void {
  const getRate = (name: string) => rates.getRate((overview) => findByName(overview.subscriptions, name)?.delivered);
  renderRowCount('subscription-count', subscriptions.length, subscriptionCount);
  renderTable(
    'subscriptions',
    [
      ['Name', 'code primary-cell', ({ name }) => name],
      ['Per second', 'number', ({ name }) => formatRate(getRate(name))],
      ['Delivered', 'number', ({ delivered }) => formatCount(delivered)],
      ['Backlog', 'number', ({ queued }) => formatCount(queued)],
      ['Failed', 'number', ({ failed }) => formatCount(failed)],
      ['Dropped', 'number', ({ dropped }) => formatCount(dropped)],
    ],
    sortByName(subscriptions),
    'A subscription is listed if it has the option name.',
  );
}

function createClientState({ closeReason, source }: ClientOverview): HTMLElement {
  if (closeReason) return createElement('span', 'failure', `Closed: ${closeReason}`);
  return source ? createElement('span', '', 'Subscribed') : createElement('span', 'muted', 'No config');
}

function renderClients({ clients, clientCount, maxClientBytes }: Overview): void {
  renderRowCount('client-count', clients.length, clientCount);
  renderTable(
    'clients',
    [
      ['Peer', 'code primary-cell', ({ peer, label }) => createAnnotatedText(peer, label)],
      ['Source', 'code', ({ source }) => source],
      ['State', '', createClientState],
      ['Sent', 'number', ({ sent }) => formatCount(sent)],
      ['Queued', 'number', ({ waiting }) => formatCount(waiting)],
      ['Backlog', 'number', ({ waitingBytes }) => createBar(formatBytes(waitingBytes), waitingBytes / maxClientBytes)],
    ],
    clients,
    'No client is connected.',
  );
}

function renderTerminals({ terminals, terminalCount }: Overview): void {
  renderRowCount('terminal-count', terminals.length, terminalCount);
  renderTable(
    'terminals',
    [
      ['Name', 'primary-cell', ({ name, description }) => createAnnotatedText(name, description)],
      ['Standpoint', '', ({ standpoint }) => standpoint],
      ['Address', 'code', ({ address }) => address],
      ['Node', '', ({ node }) => node],
    ],
    terminals,
    'No terminal is registered.',
  );
}

export function renderTables(overview: Overview, rates: RateWindow): void {
  renderDrops(overview);
  renderNames(overview);
  renderIncidents(overview);
  renderSources(overview, rates);
  renderSubscriptions(overview, rates);
  renderClients(overview);
  renderTerminals(overview);
}

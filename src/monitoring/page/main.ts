import type { Overview } from '../overview-types.js';
import { ConfigForm } from './config-form.js';
import { Dashboard } from './dashboard.js';
import { getElement, setText } from './dom.js';
import { EventList } from './event-list.js';
import { fetchFromGateway, getStoredToken, moveTokenFromUrl, storeToken } from './token.js';

const POLL_INTERVAL_MS = 1000;

const dashboard = new Dashboard();
const events = new EventList();
const form = new ConfigForm((config) => events.watch(config));
/** Ends the wait of `promptForToken`. */
let onToken: (() => void) | undefined;

function renderStatus(status: 'Live' | 'Degraded' | 'Offline' | 'Locked', warning = ''): void {
  setText('status', status);
  setText('warning', warning);
  getElement('status').classList.toggle('live', status === 'Live');
  if (status === 'Offline' || status === 'Locked') dashboard.resetRates();
}

function promptForToken(): Promise<void> {
  renderStatus('Locked');
  getElement('dashboard').hidden = true;
  getElement('sign-in').hidden = false;
  setText('sign-in-error', getStoredToken() ? 'That token was rejected.' : '');
  const field = getElement<HTMLInputElement>('token');
  field.value = '';
  field.focus();
  return new Promise((resolve) => {
    onToken = resolve;
  });
}

function renderOverview(overview: Overview): void {
  const { warning } = overview;
  getElement('sign-in').hidden = true;
  getElement('dashboard').hidden = false;
  renderStatus(warning ? 'Degraded' : 'Live', warning && `${warning}, so /healthz fails.`);
  dashboard.render(overview);
  events.setSkippedCount(overview.skipped);
  form.suggestSources(overview);
}

async function pollOverview(): Promise<void> {
  try {
    const response = await fetchFromGateway('overview', { label: events.label });
    if (response.status === 401) return await promptForToken();
    if (response.ok) renderOverview(await response.json());
    else renderStatus('Offline', `HTTP ${response.status}: ${(await response.text()).slice(0, 300)}`);
  } catch {
    renderStatus('Offline', 'The server is not responding, so the figures below are out of date.');
  }
  await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
}

function applyToken(): void {
  onToken?.();
  events.reconnect();
}

getElement('sign-in').addEventListener('submit', (event) => {
  event.preventDefault();
  storeToken(getElement<HTMLInputElement>('token').value.trim());
  applyToken();
});
addEventListener('hashchange', () => moveTokenFromUrl() && applyToken());
moveTokenFromUrl();
for (;;) await pollOverview();

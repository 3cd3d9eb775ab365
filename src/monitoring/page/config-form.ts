import type { Overview } from '../overview-types.js';
import {
  addFilterRow,
  type Config,
  type FieldValues,
  findInvalidField,
  getConfig,
  getFieldValues,
  getInput,
  setFieldValues,
} from './config-fields.js';
import { copyText, createElement, getElement, setText } from './dom.js';
import { fetchFromGateway } from './token.js';

/** What is kept across a reload, once the user has changed or submitted the form. */
interface StoredForm {
  values: FieldValues;
  watchedConfig?: Config;
}

const STORAGE_KEY = `hotrail-form:${location.pathname}`;
const ERROR_ID = 'config-error';

function clearError(): void {
  document.getElementById(ERROR_ID)?.remove();
  const field = document.querySelector('[aria-invalid]');
  for (const attribute of ['aria-invalid', 'aria-describedby']) field?.removeAttribute(attribute);
}

function showError(message: string, field?: HTMLElement): void {
  clearError();
  const error = Object.assign(createElement('p', 'error', message), { id: ERROR_ID, role: 'alert' });
  (field?.closest('.pair, .filter') ?? field?.closest('label') ?? getElement('config')).after(error);
  field?.setAttribute('aria-invalid', 'true');
  field?.setAttribute('aria-describedby', ERROR_ID);
  field?.focus();
}

/** Asks the server, so that its limits and access rules apply. */
async function fetchConfigError(config: Config): Promise<string | undefined> {
  try {
    const response = await fetchFromGateway('check-config', { config: JSON.stringify(config) });
    return response.ok ? (await response.json()).error : `The config could not be checked: HTTP ${response.status}`;
  } catch {
    return 'The config could not be checked, because the server is not responding';
  }
}

function renderConfig(): void {
  const usesTopics = getInput('use-topics').checked;
  Object.assign(getElement('channel-fields'), { hidden: usesTopics, disabled: usesTopics });
  Object.assign(getElement('topic-fields'), { hidden: !usesTopics, disabled: !usesTopics });
  const lines = Object.entries(getConfig()).map(([key, value]) => `"${key}": ${JSON.stringify(value)}`);
  setText('config', `{${lines.join(', ')}}`);
  setText('copy', 'Copy config');
  clearError();
}

/** Builds a gateway config, to watch or to copy. */
export class ConfigForm {
  private readonly form = getElement<HTMLFormElement>('config-form');
  private stored?: StoredForm = JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? 'null') ?? undefined;
  private watchedConfig = this.stored?.watchedConfig;
  private suggestionKey = '';

  constructor(private readonly onWatch: (config: Config) => void) {
    if (this.stored) setFieldValues(this.stored.values);
    this.form.addEventListener('input', () => this.onInput());
    this.form.addEventListener('submit', async (event) => {
      event.preventDefault();
      const config = await this.getValidConfig();
      if (!config) return;
      this.storeForm(config);
      onWatch(config);
    });
    getElement('add-filter').addEventListener('click', () => {
      addFilterRow().focus();
      this.onInput();
    });
    getElement('copy').addEventListener('click', async () => {
      const configElement = getElement('config');
      if (await this.getValidConfig())
        await copyText(configElement.textContent, getElement('copy'), () => configElement);
    });
    renderConfig();
  }

  /**
   * Fills in the server's channels and exposed patterns, unless the user has used the form. It watches exposed topics
   * at once, but a channel only on request, because a channel's client keeps its UDP port bound.
   */
  suggestSources({ channels, exposed }: Overview): void {
    const suggestionKey = JSON.stringify([channels, exposed]);
    if (suggestionKey === this.suggestionKey) return;
    if (this.suggestionKey === '' && this.stored?.watchedConfig) this.onWatch(this.stored.watchedConfig);
    this.suggestionKey = suggestionKey;
    getElement('channels').replaceChildren(...channels.map((channel) => new Option(channel)));
    setText(
      'exposed',
      exposed.length > 0 ? `Exposed: ${exposed.join(', ')}` : 'The server exposes no topics; start it with --expose.',
    );
    if (this.stored) return;
    getInput('channel').value = channels[0] ?? '';
    const patterns = exposed.join('\n');
    const hasNewPatterns = exposed.length > 0 && patterns !== getInput('patterns').value;
    if (hasNewPatterns) {
      getInput('patterns').value = patterns;
      getInput('use-topics').checked = true;
      this.watchedConfig = getConfig();
      this.onWatch(this.watchedConfig);
    }
    renderConfig();
  }

  private onInput(): void {
    this.storeForm(this.watchedConfig);
    renderConfig();
  }

  private storeForm(watchedConfig: Config | undefined): void {
    this.watchedConfig = watchedConfig;
    this.stored = { values: getFieldValues(), watchedConfig };
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(this.stored));
  }

  /** Returns undefined, and shows the error beside its field, if the server would reject the config. */
  private async getValidConfig(): Promise<Config | undefined> {
    const field = this.form.querySelector<HTMLInputElement>(':is(input, textarea):invalid');
    if (field) {
      showError(field.validity.patternMismatch ? field.title : field.validationMessage, field);
      return undefined;
    }
    const config = getConfig();
    const error = await fetchConfigError(config);
    if (JSON.stringify(config) !== JSON.stringify(getConfig())) return undefined;
    if (error === undefined) clearError();
    else showError(error, findInvalidField(error));
    return error === undefined ? config : undefined;
  }
}

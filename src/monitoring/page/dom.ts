import { createTextNodes } from './text.js';

export type Content = Node | string;

export const getElement = <Kind extends HTMLElement = HTMLElement>(id: string): Kind =>
  document.getElementById(id) as Kind;

/** Strings become text nodes. Nothing on the page is ever parsed as HTML. */
export function createElement<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: Content[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  element.className = className;
  for (const child of children) element.append(...(typeof child === 'string' ? createTextNodes(child) : [child]));
  return element;
}

/** Unchanged text is not replaced, so that it stays selected and a screen reader does not repeat it. */
export function setText(id: string, text: string): void {
  const element = getElement(id);
  if (element.textContent !== text) element.replaceChildren(...createTextNodes(text));
}

/** Copies `text`, and shows the outcome on `button`. `fallback` contains `text`, and is selected if copying fails. */
export async function copyText(text: string, button: HTMLElement, getFallback: () => HTMLElement): Promise<void> {
  try {
    await navigator.clipboard.writeText(text);
    button.textContent = 'Copied';
  } catch {
    // The clipboard API is available only to pages on localhost or served over TLS.
    getSelection()?.selectAllChildren(getFallback());
    button.textContent = 'Now press Ctrl-C';
  }
}

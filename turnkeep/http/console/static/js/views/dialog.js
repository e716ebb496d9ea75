// One modal dialog at a time. The browser keeps the focus inside it, and gives it back afterwards.
import { useAction } from "../action.js";
import { signal } from "../signal.js";
import { Alert, IconButton, html, useLayoutEffect, useRef } from "../view.js";

const shown = signal(null);

export const openDialog = shown.set;
export const closeDialog = () => document.querySelector("dialog")?.close();
export const Dialogs = () => shown.use();

export function Dialog({ title, children }) {
  const element = useRef();
  useLayoutEffect(() => element.current.showModal(), []);
  return html`
    <dialog ref=${element} aria-labelledby="dialog-title" onClose=${() => shown.set(null)}>
      <h2 id="dialog-title">${title}</h2>
      ${children}
      <${IconButton} icon="x" label="Close" class="icon-button close" onClick=${closeDialog} />
    </dialog>
  `;
}

export function FormDialog({ title, action: label, onSubmit, children }) {
  const action = useAction();
  return html`
    <${Dialog} title=${title}>
      <form class="stack" onSubmit=${action.onSubmit((fields) => onSubmit(fields).then(closeDialog))}>
        ${children}
        <${Alert} error=${action.error} />
        <div class="buttons">
          <button type="button" class="plain" onClick=${closeDialog}>Cancel</button>
          <button class="primary" disabled=${action.isBusy}>${label}</button>
        </div>
      </form>
    <//>
  `;
}

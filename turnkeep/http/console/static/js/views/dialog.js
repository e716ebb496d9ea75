// Modal dialogs. Each belongs to the view that opened it: it shows that view's present data, and goes when it goes.
import { useAction } from "../action.js";
import { Alert, IconButton, createPortal, html, useIsShown, useLayoutEffect, useRef, useState } from "../view.js";

/** `open(View)` chooses the dialog, and `render(props)` draws it with these and `onClose`. */
export function useDialog() {
  const [{ View }, show] = useState({});
  return {
    open: (chosen) => show({ View: chosen }),
    render: (props) => View && html`<${View} ...${props} onClose=${() => show({})} />`,
  };
}

/** The browser keeps the focus inside it, and gives it back afterwards. */
export function Dialog({ title, onClose, children }) {
  const element = useRef();
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog.showModal();
    return () => dialog.close();
  }, []);
  const content = html`
    <dialog ref=${element} aria-labelledby="dialog-title" onClose=${onClose}>
      <h2 id="dialog-title">${title}</h2>
      ${children}
      <${IconButton} icon="x" label="Close" class="icon-button close" onClick=${onClose} />
    </dialog>
  `;
  return createPortal(content, document.body);
}

export function FormDialog({ title, action: label, isDangerous, onSubmit, onClose, children }) {
  const [action, isShown] = [useAction(`${label} failed.`), useIsShown()];
  const submit = action.onSubmit((fields) => onSubmit(fields).then(() => isShown() && onClose()));
  return html`
    <${Dialog} title=${title} onClose=${onClose}>
      <form class="stack" onSubmit=${submit}>
        ${children}
        <${Alert} error=${action.error} />
        <div class="buttons">
          <button type="button" class="plain" onClick=${onClose}>${action.isBusy ? "Close" : "Cancel"}</button>
          <button class="primary ${isDangerous ? "danger" : ""}" disabled=${action.isBusy}>${label}</button>
        </div>
      </form>
    <//>
  `;
}

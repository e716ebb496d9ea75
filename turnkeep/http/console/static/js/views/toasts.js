// Short notes about what just happened. Good news goes by itself, and a failure stays until it is closed.
import { signal } from "../signal.js";
import { IconButton, html, useEffect, useLayoutEffect } from "../view.js";

const shown = signal([]);

const dismiss = (note) => shown.set(shown.get().filter((each) => each !== note));
const show = (note) => shown.set([...shown.get().filter((each) => each.isError && each.text !== note.text), note]);

/** `offer` is {label, run}. */
export const toast = (text, offer) => show({ text, offer });
export const toastError = (text, offer) => show({ text, offer, isError: true });

/** Run something that has no form of its own to show a refusal in. */
export async function attempt(work) {
  try {
    await work();
  } catch (error) {
    toastError(error.message);
  }
}

export function Toasts() {
  const notes = shown.use().map((note) => html`<${Toast} key=${note.text} note=${note} />`);
  useLayoutEffect(() => shown.set([]), []); // whatever is left was for whoever was signed in before
  return html`<div class="toasts" role="status">${notes}</div>`;
}

function Toast({ note }) {
  const { text, offer, isError } = note;
  useEffect(() => {
    const timer = !isError && setTimeout(() => dismiss(note), offer ? 12_000 : 4000);
    return () => clearTimeout(timer);
  }, [note]);
  const accept = () => (dismiss(note), attempt(offer.run));
  return html`
    <div class="toast ${isError ? "error" : ""}">
      ${text}${offer && html`<button class="link" onClick=${accept}>${offer.label}</button>`}
      ${isError && html`<${IconButton} icon="x" label="Dismiss" onClick=${() => dismiss(note)} />`}
    </div>
  `;
}

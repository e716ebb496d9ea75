// A short note about what just happened.
import { signal } from "../signal.js";
import { html, useEffect } from "../view.js";

const shown = signal(null);

/** `undo` is {label, run}. */
export const toast = (text, undo) => shown.set({ text, undo });

/** Run something that has no form of its own to show a refusal in. */
export async function attempt(work) {
  try {
    await work();
  } catch (error) {
    toast(error.message);
  }
}

export function Toasts() {
  const note = shown.use();
  useEffect(() => {
    const timer = note && setTimeout(() => shown.set(null), note.undo ? 12_000 : 5000);
    return () => clearTimeout(timer);
  }, [note]);
  const undo = () => (shown.set(null), attempt(note.undo.run));
  const button = note?.undo && html`<button onClick=${undo}>${note.undo.label}</button>`;
  return html`
    <div class="toasts" role="status">
      ${note && html`<div class="toast">${note.text}${button}</div>`}
    </div>
  `;
}

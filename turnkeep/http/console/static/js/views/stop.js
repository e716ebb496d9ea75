import { change, path } from "../api.js";
import { useIsNew } from "../clicks.js";
import { IconButton, html } from "../view.js";
import { attempt } from "./toasts.js";

/** Stops `turn`, or whichever is under way. Give it a `key` that changes when another turn takes over. */
export function Stop({ chat, turn }) {
  const isNew = useIsNew();
  function stop(event) {
    event.currentTarget.form?.querySelector("textarea").focus(); // this button is about to go
    attempt(() => change("POST", turn ? path`chats/${chat}/turns/${turn}/stop` : path`chats/${chat}/stop`));
  }
  return html`<${IconButton} icon="square" label="Stop" class="round stop" disabled=${isNew} onClick=${stop} />`;
}

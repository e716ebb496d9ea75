// Giving a message files: by button, paste or drop.
import { attach, attachedTo, setAttached } from "../attachments.js";
import { isPicture, useAddress } from "../files.js";
import { Icon, IconButton, html, useLayoutEffect, useRef, useState } from "../view.js";
import { FileLabel } from "./files.js";

export function AttachButton({ chat }) {
  const picker = useRef();
  function picked() {
    attach(chat, [...picker.current.files]);
    picker.current.value = ""; // or the same file could not be chosen again
  }
  return html`
    <input type="file" multiple hidden ref=${picker} onChange=${picked} />
    <${IconButton} icon="paperclip" label="Attach files" class="round attach" onClick=${() => picker.current.click()} />
  `;
}

export function attachPasted(chat, event) {
  const pasted = event.clipboardData;
  // A spreadsheet or a word processor copies a picture of the text along with the text.
  if (!pasted.files.length || (pasted.types.includes("text/html") && pasted.getData("text/plain"))) return;
  event.preventDefault();
  attach(chat, [...pasted.files]);
}

/** Takes files that are dropped anywhere on the page. */
export function DropZone({ chat }) {
  const [isOver, setOver] = useState(false);
  useLayoutEffect(() => {
    const listening = new AbortController();
    function on(type, handle) {
      const ofFiles = (event) => event.dataTransfer.types.includes("Files") && (event.preventDefault(), handle(event));
      addEventListener(type, ofFiles, { signal: listening.signal });
    }
    on("dragover", () => setOver(true));
    on("dragleave", (event) => event.relatedTarget || setOver(false));
    on("drop", (event) => (setOver(false), attach(chat, [...event.dataTransfer.files])));
    return () => listening.abort();
  }, [chat]);
  return isOver && html`<p class="drop-zone"><${Icon} name="paperclip" />Drop to attach</p>`;
}

/** Files that the server does not have yet. Those of a `chat`'s draft can be removed. */
export function Attached({ files, chat }) {
  function remove(event, at) {
    event.currentTarget.form.querySelector("textarea").focus(); // this button is about to go
    setAttached(chat, attachedTo(chat).toSpliced(at, 1));
  }
  const item = (file, at) => html`
    <li class="file" title=${file.name}>
      <${Thumbnail} file=${file} /><${FileLabel} name=${file.name} size=${file.size} />
      ${chat && html`<${IconButton} icon="x" label="Remove ${file.name}" onClick=${(event) => remove(event, at)} />`}
    </li>
  `;
  return files.length > 0 && html`<ul class="files" aria-label="Attached files">${files.map(item)}</ul>`;
}

function Thumbnail({ file }) {
  const address = useAddress(isPicture(file.type) && file);
  return address ? html`<img src=${address} alt="" />` : html`<${Icon} name="file" />`;
}

// Where a message is written.
import { attachedTo, attachments, setAttached } from "../attachments.js";
import { drafts, setDraft } from "../unsent.js";
import { IconButton, html, useLayoutEffect, useRef } from "../view.js";
import { AttachButton, Attached, DropZone, attachPasted } from "./attach.js";

/** Without `onSend` the viewer can only type. The children are buttons that go beside Send. */
export function Composer({ chat, placeholder, onSend, children }) {
  const [draft, input] = [drafts.use().get(chat) ?? "", useRef()];
  const files = attachments.use().get(chat) ?? [];
  useLayoutEffect(() => {
    const isBrowsingList = document.activeElement?.matches("a.row:focus-visible");
    if (matchMedia("(pointer: fine)").matches && !isBrowsingList) input.current.focus();
  }, []);
  useLayoutEffect(() => {
    input.current.style.height = "auto";
    input.current.style.height = `${input.current.scrollHeight}px`;
  }, [draft]);

  function submit(event) {
    event.preventDefault();
    const [message, attached] = [input.current.value, attachedTo(chat)];
    if (!onSend || !(message.trim() || attached.length)) return;
    setDraft(chat, (input.current.value = ""));
    setAttached(chat, []);
    onSend(message.trim() && message, attached);
    input.current.focus();
  }
  const maySend = onSend && (draft.trim() || files.length);
  // Enter also confirms a word in an input method, which Safari reports as key code 229.
  const sends = (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229;

  return html`
    <form class="composer" onSubmit=${submit}>
      <${Attached} files=${files} chat=${chat} />
      <${AttachButton} chat=${chat} />
      <textarea
        ref=${input}
        rows="1"
        dir="auto"
        aria-label="Message"
        autocomplete="off"
        placeholder=${placeholder}
        value=${draft}
        onInput=${(event) => setDraft(chat, event.target.value)}
        onPaste=${(event) => attachPasted(chat, event)}
        onKeyDown=${(event) => sends(event) && submit(event)}
      />
      ${children}
      <${IconButton} type="submit" icon="arrow-up" label="Send" class="round send" disabled=${!maySend} />
      <${DropZone} chat=${chat} />
    </form>
  `;
}

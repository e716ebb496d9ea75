// Where a message is written. The draft is in this element alone, and is stored nowhere.
import { useAction } from "../action.js";
import { Alert, IconButton, html, useLayoutEffect, useRef, useState } from "../view.js";

export function Composer({ placeholder, onSend, onStop }) {
  const [draft, setDraft] = useState("");
  const [action, input] = [useAction(), useRef()];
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
    const message = input.current.value;
    if (!message.trim()) return;
    action.run(async () => {
      setDraft((input.current.value = ""));
      try {
        await onSend(message);
      } catch (error) {
        setDraft((typedSince) => message + typedSince);
        throw error;
      }
    });
  }
  function stop() {
    onStop();
    input.current.focus();
  }
  // Enter also confirms a word in an input method, which Safari reports as key code 229.
  const sends = (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && event.keyCode !== 229;

  return html`
    <${Alert} error=${action.error} />
    <form class="composer" onSubmit=${submit}>
      <textarea
        ref=${input}
        rows="1"
        dir="auto"
        aria-label="Message"
        autocomplete="off"
        placeholder=${placeholder}
        value=${draft}
        onInput=${(event) => setDraft(event.target.value)}
        onKeyDown=${(event) => sends(event) && submit(event)}
      />
      ${onStop && html`<${IconButton} icon="square" label="Stop" class="round stop" onClick=${stop} />`}
      <${IconButton}
        type="submit"
        icon="arrow-up"
        label="Send"
        class="round send"
        disabled=${action.isBusy || !draft.trim()}
      />
    </form>
  `;
}

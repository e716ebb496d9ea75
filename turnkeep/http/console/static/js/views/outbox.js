// A chat's messages that are on their way, or did not arrive.
import { attachedTo, setAttached } from "../attachments.js";
import { deliver, discard, drafts, setDraft, useOutbox } from "../unsent.js";
import { Alert, html, useLayoutEffect, useRef } from "../view.js";
import { Attached } from "./attach.js";

const STATES = { sending: "Sending…", sent: "Sent", failed: "Not sent" };

/**
 * A message leaves once its turn is among `turns`, even if the reply to sending it was lost.
 * Where the viewer is shown no turns, it leaves once it is sent.
 */
export function Outbox({ chat, turns }) {
  const hasArrived = (message) =>
    message.chat === chat && (turns?.some((turn) => turn.id === message.id) ?? message.state === "sent");
  const messages = useOutbox(chat);
  useLayoutEffect(() => void (messages.some(hasArrived) && discard(hasArrived)));
  return messages.map((message) => !hasArrived(message) && html`<${Unsent} key=${message.id} message=${message} />`);
}

function Unsent({ message }) {
  const element = useRef();
  useLayoutEffect(() => element.current.scrollIntoView({ block: "nearest" }), [message.state]);
  return html`
    <article class="message unsent ${message.state}" ref=${element}>
      <p class="byline">You<span>${STATES[message.state]}</span></p>
      <${Attached} files=${message.files} />
      ${message.body.message && html`<div class="bubble">${message.body.message}</div>`}
      ${message.error && html`<${Failure} message=${message} />`}
    </article>
  `;
}

function Failure({ message }) {
  const isTyping = Boolean(drafts.use().get(message.chat)?.trim());
  const drop = () => discard(({ id }) => id === message.id);
  function edit() {
    setDraft(message.chat, message.body.message);
    setAttached(message.chat, [...message.files, ...attachedTo(message.chat)]);
    drop();
  }
  const button = (label, run) => {
    const press = () => (document.querySelector(".composer textarea")?.focus(), run());
    return html`<button class="link" onClick=${press}>${label}</button>`;
  };
  return html`
    <${Alert} error=${message.error} />
    <p class="choices">
      ${button("Try again", () => deliver(message))}${!isTyping && button("Edit", edit)}${button("Discard", drop)}
    </p>
  `;
}

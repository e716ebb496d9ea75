// The page of one chat.
import { change, path, send } from "../api.js";
import { hasEnded, useConversation } from "../conversation.js";
import { Icon, IconButton, html, useEffect, useRef, useState } from "../view.js";
import { ChatHeader } from "./chat-header.js";
import { Composer } from "./composer.js";
import { closeDialog } from "./dialog.js";
import { PageHeader } from "./page-header.js";
import { PrivateChat } from "./private-chat.js";
import { ReadsBanner } from "./reads.js";
import { Thread } from "./thread.js";
import { attempt } from "./toasts.js";

export function Chat({ id, link, row, me }) {
  const [reason, setReason] = useState(null);
  const access = { link, reason };
  const { facts, page, error, loadOlder, reread } = useConversation(id, access);
  const wasOpen = useRef(false);
  wasOpen.current ||= Boolean(page);

  useEffect(() => void (wasOpen.current && !page && closeDialog()), [!page]);

  if (!facts) return error ? html`<${Missing} error=${error} />` : html`<${PageHeader} />`;
  if (!page) {
    return html`
      <${ChatHeader} facts=${facts} row=${row} me=${me} />
      <${PrivateChat}
        facts=${facts}
        me=${me}
        hasLostAccess=${wasOpen.current}
        hasLink=${Boolean(link)}
        onReason=${setReason}
      />
    `;
  }
  const current = page.turns.find((turn) => !hasEnded(turn));
  const stop = () => attempt(() => change("POST", path`chats/${id}/turns/${current.id}/stop`));
  return html`
    <${ChatHeader} facts=${facts} page=${page} row=${row} me=${me} access=${access} reread=${reread} />
    ${facts.can.includes("share") && html`<${ReadsBanner} id=${id} />`}
    <${Thread} page=${page} can=${facts.can} access=${access} me=${me} loadOlder=${loadOlder} />
    <div class="column dock">
      <${Pins} page=${page} mayRemove=${facts.can.includes("continue")} reread=${reread} />
      ${
        facts.can.includes("continue")
          ? html`<${Composer}
            placeholder=${current ? "Write the next message" : `Message ${facts.agent}`}
            onSend=${(message) => send(path`chats/${id}/turns`, { message, if_busy: "queue" })}
            onStop=${current && facts.can.includes("stop") && stop}
          />`
          : html`<p class="read-only"><${Icon} name="eye" />${whyReadOnly(facts, access)}</p>`
      }
    </div>
  `;
}

function whyReadOnly(facts, access) {
  if (!facts.can.includes("read")) return "You are reading with a reason. The read is recorded, and you cannot reply.";
  if (facts.trigger) return "This is a one-off job, so it cannot be continued.";
  return access.link ? "This link lets you read the chat, but not reply." : "You can read this chat, but not reply.";
}

function Pins({ page, mayRemove, reread }) {
  const remove = (pin) => attempt(() => change("DELETE", path`chats/${page.id}/pins/${pin.id}`).then(reread));
  const chip = (pin) => html`
    <li key=${pin.id} title=${pin.text}>
      <${Icon} name="pin" /><bdi class="line">${pin.text}</bdi>
      ${mayRemove && html`<${IconButton} icon="x" label="Remove the pin: ${pin.text}" onClick=${() => remove(pin)} />`}
    </li>
  `;
  return page.pins.length > 0 && html`<ul class="pins" aria-label="Pinned context">${page.pins.map(chip)}</ul>`;
}

const Missing = ({ error }) => html`
  <${PageHeader} title="Chat" />
  <div class="centered">
    <div class="empty">
      <${Icon} name="info" />
      <h2>This chat cannot be opened</h2>
      <p class="quiet" role="alert">${error.message}</p>
    </div>
  </div>
`;

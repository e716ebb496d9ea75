// The page of one chat.
import { change, mark, path } from "../api.js";
import { hasEnded, useConversation } from "../conversation.js";
import { post, useOutbox } from "../unsent.js";
import { Alert, Icon, IconButton, Note, html, useRef, useState } from "../view.js";
import { ChatHeader } from "./chat-header.js";
import { Composer } from "./composer.js";
import { Outbox } from "./outbox.js";
import { PageHeader } from "./page-header.js";
import { PrivateChat } from "./private-chat.js";
import { ReadsBanner } from "./reads.js";
import { Stop } from "./stop.js";
import { Thread } from "./thread.js";
import { attempt } from "./toasts.js";

export function Chat({ id, link, me }) {
  const [reason, setReason] = useState(null);
  const access = { link, reason };
  const { facts, page, error, loadOlder, reread } = useConversation(id, access);
  const hasUnsent = useOutbox(id).length > 0;
  const wasOpen = useRef(false);
  wasOpen.current ||= Boolean(page);

  if (facts && !page) {
    return html`
      <${ChatHeader} key="closed" facts=${facts} me=${me} />
      <${PrivateChat}
        facts=${facts}
        me=${me}
        hasLostAccess=${wasOpen.current}
        hasLink=${Boolean(link)}
        error=${error}
        onReason=${setReason}
      />
    `;
  }
  if (!page && error) return html`<${Missing} id=${id} error=${error} />`;
  // A chat that was just started has its box at once, since the viewer may still be typing.
  const dock = (page || hasUnsent) && html`<${Dock} key="dock" ...${{ id, facts, page, access, error, reread }} />`;
  if (!page) {
    return html`
      <${PageHeader} />
      <div class="scrolls"><div class="column"><${Outbox} chat=${id} turns=${[]} /></div></div>
      ${dock}
    `;
  }
  const hasNews = facts.marks?.unread && !facts.marks.removed && facts.state !== "running";
  const onSeen = hasNews && (() => attempt(() => mark(id, "read")));
  return html`
    <${ChatHeader} key="open" facts=${facts} page=${page} me=${me} access=${access} reread=${reread} />
    ${facts.can.includes("share") && html`<${ReadsBanner} facts=${facts} />`}
    <${Thread} can=${facts.can} ...${{ page, access, me, loadOlder, reread, onSeen }} />
    ${dock}
  `;
}

/** Below the thread. There are no `facts` or `page` while the chat opens. */
function Dock({ id, facts, page, access, error, reread }) {
  const mayReply = facts?.can.includes("continue") ?? true;
  const current = page?.turns.find((turn) => !hasEnded(turn));
  const mayStop = current && facts.can.includes("stop");
  return html`
    <div class="column dock">
      <${Alert} error=${error}>This chat may be out of date.<//>
      ${page && html`<${Pins} page=${page} mayRemove=${mayReply} reread=${reread} />`}
      ${
        mayReply
          ? html`<${Composer}
            chat=${id}
            placeholder=${page && !current ? `Message ${facts.agent}` : "Write the next message"}
            onSend=${(message, files) => post(id, { message }, files)}
          >
            ${mayStop && html`<${Stop} key=${current.id} chat=${id} turn=${current.id} />`}
          <//>`
          : html`<${Note} icon="eye">${whyReadOnly(facts, access)}<//>`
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

const Missing = ({ id, error }) => html`
  <${PageHeader} title="Chat" />
  <div class="centered">
    <div class="empty">
      <${Icon} name="info" />
      <h2>This chat cannot be opened</h2>
      <p class="quiet" role="alert">${error.message}</p>
      <${Outbox} chat=${id} />
    </div>
  </div>
`;

// A chat that the viewer may not read, or only with a reason.
import { Alert, Icon, html } from "../view.js";
import { Facts } from "./facts.js";
import { Outbox } from "./outbox.js";
import { ChatRequests } from "./chat-requests.js";
import { Stop } from "./stop.js";

function explanation({ facts, me, hasLink }) {
  if (!me.content) return "It takes the content permission to read a chat. Ask an admin for it.";
  if (facts.can.includes("read_with_reason")) return "You can read it if you give a reason.";
  return `${hasLink ? "This link no longer works. " : ""}Ask ${facts.owner} to share it with you.`;
}

export function PrivateChat({ facts, me, hasLostAccess, hasLink, error, onReason }) {
  const mayStop = facts.can.includes("stop") && (facts.state === "running" || facts.waits.length > 0);
  return html`
    <div class="centered">
      <div class="card private">
        <span class="badge"><${Icon} name="lock" /></span>
        <h2>${hasLostAccess ? "You no longer have access to this chat" : "This chat is private"}</h2>
        <p class="quiet">${explanation({ facts, me, hasLink })}</p>
        <${ChatRequests} chat=${facts.id} isWaiting=${facts.waits.length > 0} />
        ${mayStop && html`<p class="status">A turn is under way. <${Stop} chat=${facts.id} key=${facts.queued} /></p>`}
        <${Outbox} chat=${facts.id} />
        <${Facts} facts=${facts} />
        ${facts.can.includes("read_with_reason") && html`<${ReasonForm} onReason=${onReason} />`}
        <${Alert} error=${error}>The chat could not be read.<//>
      </div>
    </div>
  `;
}

function ReasonForm({ onReason }) {
  function submit(event) {
    event.preventDefault();
    onReason(event.target.reason.value.trim());
  }
  return html`
    <form class="stack" onSubmit=${submit}>
      <label>
        Reason
        <input
          name="reason"
          required
          pattern=".*\\S.*"
          maxlength="2000"
          autocomplete="off"
          placeholder="Such as a ticket's number"
        />
      </label>
      <p class="quiet small">Your name and reason are recorded, and the owner may see them.</p>
      <button class="primary">Read this chat</button>
    </form>
  `;
}

// A chat that the viewer may not read, or only with a reason.
import { Icon, html } from "../view.js";
import { Facts } from "./facts.js";
import { ChatRequests } from "./request.js";

function explanation({ facts, me, hasLink }) {
  if (!me.content) return "It takes the content permission to read a chat. Ask an admin for it.";
  if (facts.can.includes("read_with_reason")) return "You can read it if you give a reason.";
  return `${hasLink ? "This link no longer works. " : ""}Ask ${facts.owner} to share it with you.`;
}

export function PrivateChat({ facts, me, hasLostAccess, hasLink, onReason }) {
  return html`
    <div class="centered">
      <div class="card private">
        <span class="badge"><${Icon} name="lock" /></span>
        <h2>${hasLostAccess ? "You no longer have access to this chat" : "This chat is private"}</h2>
        <p class="quiet">${explanation({ facts, me, hasLink })}</p>
        ${facts.waits.length > 0 && html`<${ChatRequests} chat=${facts.id} />`}
        <${Facts} facts=${facts} />
        ${facts.can.includes("read_with_reason") && html`<${ReasonForm} onReason=${onReason} />`}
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

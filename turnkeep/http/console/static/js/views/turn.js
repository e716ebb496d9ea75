// One message and its answer.
import { useAnswer } from "../answer.js";
import { change, newTurnId, path, send } from "../api.js";
import { isReachable } from "../connection.js";
import { hasEnded } from "../conversation.js";
import { counted, recentTime } from "../format.js";
import { go } from "../route.js";
import { Button, Icon, IconButton, html, useMemo, useState } from "../view.js";
import { copyAsMarkdown } from "./chat-header.js";
import { FormDialog, useDialog } from "./dialog.js";
import { ChatRequests } from "./chat-requests.js";
import { Markdown, PlainText } from "./text.js";
import { attempt } from "./toasts.js";
import { TurnDetails } from "./turn-details.js";

const CUT_SHORT = {
  length: "Cut short: the model reached its length limit.",
  content_filter: "Cut short by the provider's content filter.",
};

export function Turn({ turn, last, can, access, me }) {
  const live = useAnswer(turn, access);
  const [showsDetails, showDetails] = useState(false);
  const dialog = useDialog();
  const isLast = turn === last;
  const ended = hasEnded(turn);
  const [text, reasoning] = ended ? [turn.answer, turn.reasoning] : [live.text, live.reasoning];
  if (turn.corrupt) return html`<article class="turn"><p class="alert">This turn is corrupt in storage.</p></article>`;
  const hasDetails = ended || live.hasUsedTools;
  const mayFork = ended && can.includes("fork");
  const copy = () => attempt(() => copyAsMarkdown(turn.chat_id, access, turn.id));
  const fork = () => dialog.open(Fork);
  const toggle = { "aria-expanded": showsDetails, onClick: () => showDetails(!showsDetails) };
  return html`
    <article class="turn">
      <div class="message ${turn.sender === me.name ? "" : "theirs"}">
        <p class="byline">
          <bdi>${turn.sender === me.name ? "You" : turn.sender}</bdi>
          <time datetime=${turn.created_at}>${recentTime(turn.created_at)}</time>
          ${turn.retry_of && html`<span>Sent again</span>`}
        </p>
        <div class="bubble">${turn.message}</div>
      </div>
      <div class="answer" aria-live=${isLast ? "polite" : null} aria-busy=${turn.state === "running"}>
        <p class="byline"><span class="agent-icon"><${Icon} name="bot" /></span><bdi>${turn.agent}</bdi></p>
        ${reasoning && html`<${Reasoning} text=${reasoning} />`}
        ${text && html`<${Markdown} text=${text} />`}
        <${ChatRequests} chat=${turn.chat_id} turn=${turn.id} isWaiting=${turn.state === "waiting"} />
        <${Status} turn=${turn} last=${last} live=${live} can=${can} />
      </div>
      <div class="turn-actions ${isLast || showsDetails ? "shown" : ""}">
        ${ended && html`<${IconButton} icon="copy" label="Copy as Markdown up to here" onClick=${copy} />`}
        ${mayFork && html`<${IconButton} icon="git-branch" label="Fork from here" onClick=${fork} />`}
        ${hasDetails && html`<${IconButton} icon="wrench" label="Tool calls and cost" ...${toggle} />`}
      </div>
      ${showsDetails && html`<${TurnDetails} turn=${turn} access=${access} />`}
      ${mayFork && dialog.render({ turn })}
    </article>
  `;
}

const Reasoning = ({ text }) => html`
  <details class="reasoning">
    <summary>Reasoning</summary>
    <${PlainText} text=${text} />
  </details>
`;

const ErrorDetail = ({ text }) => html`
  <details class="small">
    <summary>Detail, for operators and admins</summary>
    <pre tabindex="0">${text}</pre>
  </details>
`;

function Activity({ tool, pause }) {
  if (!isReachable.use()) return "Connection lost. Reconnecting";
  if (pause === null) return tool ? `Using ${tool}` : "Writing";
  return `The model's provider failed. Trying again after ${counted(Math.ceil(pause), "second")}`;
}

function Retry({ turn, last }) {
  const id = useMemo(newTurnId, [last.id]); // once a retry shows, another press means another retry
  const retry = () => attempt(() => send(path`chats/${turn.chat_id}/retry`, { turn: turn.id, if_busy: "queue" }, id));
  return html`<${Button} icon="rotate-ccw" label="Retry" onClick=${retry} />`;
}

function Status({ turn, last, live, can }) {
  const stop = () => attempt(() => change("POST", path`chats/${turn.chat_id}/turns/${turn.id}/stop`));
  switch (turn.state) {
    case "running":
      return html`<p class="status"><span class="pulse" /><${Activity} ...${live} /></p>`;
    case "done":
      if (!(turn.finish in CUT_SHORT)) return null;
      return html`<p class="status cut"><${Icon} name="info" />${CUT_SHORT[turn.finish]}</p>`;
    case "queued":
      return html`<p class="status">
        <${Icon} name="clock" />Queued
        ${can.includes("stop") && html`<button class="link" onClick=${stop}>Cancel</button>`}
      </p>`;
    case "cancelled":
      return html`<p class="status"><${Icon} name="circle-stop" />Stopped</p>`;
    case "failed":
      return html`<div class="alert failure">
        <div>
          <p><strong>This turn failed.</strong> <bdi>${turn.error}</bdi></p>
          ${turn.error_code && html`<p class="small">Code: <code>${turn.error_code}</code></p>`}
          ${turn.error_detail && html`<${ErrorDetail} text=${turn.error_detail} />`}
        </div>
        ${can.includes("continue") && html`<${Retry} turn=${turn} last=${last} />`}
      </div>`;
  }
}

function Fork({ turn, onClose }) {
  const ids = useMemo(() => new Map(), []);
  async function fork({ message }) {
    if (!ids.has(message)) ids.set(message, newTurnId());
    const forked = await send(path`chats/${turn.chat_id}/forks`, { message, after: turn.id }, ids.get(message));
    go({ chat: forked.chat_id });
  }
  return html`
    <${FormDialog} title="Fork from turn ${turn.number}" action="Fork" onSubmit=${fork} onClose=${onClose}>
      <p class="quiet">This starts a chat of your own with everything up to here. The original stays as it is.</p>
      <label>Next message<textarea name="message" rows="3" dir="auto" required autofocus autocomplete="off" /></label>
    <//>
  `;
}

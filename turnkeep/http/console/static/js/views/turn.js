// One message and its answer.
import { useAnswer } from "../answer.js";
import { change, path, send } from "../api.js";
import { hasEnded } from "../conversation.js";
import { counted, recentTime } from "../format.js";
import { Markdown } from "../markdown.js";
import { go } from "../route.js";
import { Button, Icon, IconButton, html, useState } from "../view.js";
import { copyAsMarkdown } from "./chat-header.js";
import { FormDialog, openDialog } from "./dialog.js";
import { ChatRequests } from "./request.js";
import { attempt } from "./toasts.js";
import { TurnDetails } from "./turn-details.js";

const CUT_SHORT = {
  length: "Cut short: the model reached its length limit.",
  content_filter: "Cut short by the provider's content filter.",
};

export function Turn({ turn, isLast, can, access, me }) {
  const live = useAnswer(turn, access);
  const [showsDetails, showDetails] = useState(false);
  const ended = hasEnded(turn);
  const [text, reasoning] = ended ? [turn.answer, turn.reasoning] : [live.text, live.reasoning];
  if (turn.corrupt) return html`<article class="turn"><p class="alert">This turn is corrupt in storage.</p></article>`;
  const hasDetails = ended || live.hasUsedTools;
  const mayFork = ended && can.includes("fork");
  const copy = () => attempt(() => copyAsMarkdown(turn.chat_id, access, turn.id));
  const fork = () => openDialog(html`<${Fork} turn=${turn} />`);
  const toggle = { "aria-expanded": showsDetails, onClick: () => showDetails(!showsDetails) };
  return html`
    <article class="turn">
      <div class="message ${turn.sender === me.name ? "" : "theirs"}">
        <p class="byline">
          <bdi>${turn.sender === me.name ? "You" : turn.sender}</bdi>
          <time datetime=${turn.created_at}>${recentTime(turn.created_at)}</time>
          ${turn.retry_of && html`<span>Sent again</span>`}
        </p>
        <div class="bubble" dir="auto">${turn.message}</div>
      </div>
      <div class="answer" aria-live=${isLast ? "polite" : null} aria-busy=${turn.state === "running"}>
        <p class="byline"><span class="agent-icon"><${Icon} name="bot" /></span><bdi>${turn.agent}</bdi></p>
        ${reasoning && html`<${Reasoning} text=${reasoning} />`}
        ${text && html`<${Markdown} text=${text} />`}
        <${Status} turn=${turn} live=${live} can=${can} />
      </div>
      <div class="turn-actions ${isLast || showsDetails ? "shown" : ""}">
        ${ended && html`<${IconButton} icon="copy" label="Copy as Markdown up to here" onClick=${copy} />`}
        ${mayFork && html`<${IconButton} icon="git-branch" label="Fork from here" onClick=${fork} />`}
        ${hasDetails && html`<${IconButton} icon="wrench" label="Tool calls and cost" ...${toggle} />`}
      </div>
      ${showsDetails && html`<${TurnDetails} turn=${turn} access=${access} />`}
    </article>
  `;
}

const Reasoning = ({ text }) => html`
  <details class="reasoning">
    <summary>Reasoning</summary>
    <p dir="auto">${text}</p>
  </details>
`;

const ErrorDetail = ({ text }) => html`
  <details class="small">
    <summary>Detail, for operators and admins</summary>
    <pre tabindex="0">${text}</pre>
  </details>
`;

function activity({ tool, pause }) {
  if (pause === null) return tool ? `Using ${tool}` : "Writing";
  return `The model's provider failed. Trying again after ${counted(Math.ceil(pause), "second")}`;
}

function Status({ turn, live, can }) {
  const stop = () => attempt(() => change("POST", path`chats/${turn.chat_id}/turns/${turn.id}/stop`));
  const retry = () => attempt(() => send(path`chats/${turn.chat_id}/retry`, { turn: turn.id }));
  switch (turn.state) {
    case "running":
      return html`<p class="status"><span class="pulse" />${activity(live)}</p>`;
    case "done":
      return turn.finish in CUT_SHORT && html`<p class="status cut"><${Icon} name="info" />${CUT_SHORT[turn.finish]}</p>`;
    case "waiting":
      return html`<${ChatRequests} chat=${turn.chat_id} />`;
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
        ${can.includes("continue") && html`<${Button} icon="rotate-ccw" label="Retry" onClick=${retry} />`}
      </div>`;
  }
}

function Fork({ turn }) {
  async function fork({ message }) {
    go({ chat: (await send(path`chats/${turn.chat_id}/forks`, { message, after: turn.id })).chat_id });
  }
  return html`
    <${FormDialog} title="Fork from turn ${turn.number}" action="Fork" onSubmit=${fork}>
      <p class="quiet">This starts a chat of your own with everything up to here. The original stays as it is.</p>
      <label>Next message<textarea name="message" rows="3" dir="auto" required autofocus autocomplete="off" /></label>
    <//>
  `;
}

// One message and its answer.
import { useTurnIds } from "../action.js";
import { useAnswer } from "../answer.js";
import { change, newTurnId, path, send } from "../api.js";
import { isReachable } from "../connection.js";
import { hasEnded } from "../conversation.js";
import { counted, recentTime } from "../format.js";
import { answerOf } from "../parts.js";
import { go } from "../route.js";
import { Button, Icon, IconButton, html, useMemo, useState } from "../view.js";
import { AnswerParts } from "./answer-parts.js";
import { copyAsMarkdown } from "./chat-header.js";
import { DeleteTurn } from "./deleting.js";
import { FormDialog, useDialog } from "./dialog.js";
import { ChatRequests } from "./chat-requests.js";
import { Files } from "./files.js";
import { OthersRatings, Rate } from "./rating.js";
import { attempt } from "./toasts.js";
import { TurnDetails } from "./turn-details.js";
import { Edit, Regenerate, VersionArrows } from "./versions.js";

const CUT_SHORT = {
  length: "Cut short: the model reached its length limit.",
  content_filter: "Cut short by the provider's content filter.",
};

export function Turn({ turn, last, can, access, me, reread }) {
  const live = useAnswer(turn, access);
  const [showsDetails, showDetails] = useState(false);
  const dialog = useDialog();
  if (turn.corrupt) return html`<article class="turn"><p class="alert">This turn is corrupt in storage.</p></article>`;
  const [isLast, isMine, ended] = [turn === last, turn.sender === me.name, hasEnded(turn)];
  const mayChange = can.includes("continue") && hasEnded(last);
  const hasDetails = ended || live.hasUsedTools;
  const files = turn.message_parts.filter((part) => part.type === "file");
  const text = files.length ? turn.message_parts.find((part) => part.type === "text")?.text : turn.message;
  const button = (icon, label, onClick) => html`<${IconButton} icon=${icon} label=${label} onClick=${onClick} />`;
  const copy = () => attempt(() => copyAsMarkdown(turn.chat_id, access, turn.id));
  const toggle = { "aria-expanded": showsDetails, onClick: () => showDetails(!showsDetails) };
  return html`
    <article class="turn">
      <div class="message ${isMine ? "" : "theirs"}">
        <p class="byline">
          <bdi>${isMine ? "You" : turn.sender}</bdi>
          <time datetime=${turn.created_at}>${recentTime(turn.created_at)}</time>
          ${turn.retry_of && html`<span>Sent again</span>`}
          ${turn.versions.length > 1 && html`<${VersionArrows} turn=${turn} maySwitch=${mayChange} />`}
        </p>
        <${Files} files=${files} chat=${turn.chat_id} access=${access} />
        ${text && html`<div class="bubble">${text}</div>`}
      </div>
      <div class="answer" aria-live=${isLast ? "polite" : null} aria-busy=${turn.state === "running"}>
        <p class="byline"><span class="agent-icon"><${Icon} name="bot" /></span><bdi>${turn.agent}</bdi></p>
        <${AnswerParts} answer=${ended ? answerOf(turn) : live} turn=${turn} access=${access} />
        <${ChatRequests} chat=${turn.chat_id} turn=${turn.id} isWaiting=${turn.state === "waiting"} />
        <${Status} turn=${turn} last=${last} live=${live} can=${can} />
        <${OthersRatings} turn=${turn} />
      </div>
      <div class="turn-actions ${isLast || showsDetails ? "shown" : ""}">
        ${ended && button("copy", "Copy as Markdown up to here", copy)}
        ${ended && can.includes("rate") && html`<${Rate} turn=${turn} />`}
        ${mayChange && html`<${Regenerate} turn=${turn} />`}
        ${mayChange && isMine && button("pencil", "Edit your message", () => dialog.open(Edit))}
        ${ended && can.includes("fork") && button("git-branch", "Fork from here", () => dialog.open(Fork))}
        ${hasDetails && html`<${IconButton} icon="wrench" label="Tool calls and cost" ...${toggle} />`}
        ${ended && can.includes("delete") && button("trash", "Delete this turn", () => dialog.open(DeleteTurn))}
      </div>
      ${showsDetails && html`<${TurnDetails} turn=${turn} access=${access} />`}
      ${dialog.render({ turn, text, hasFiles: files.length > 0, reread })}
    </article>
  `;
}

const ErrorDetail = ({ text }) => html`
  <details class="small">
    <summary>Detail, for operators and admins</summary>
    <pre tabindex="0">${text}</pre>
  </details>
`;

const DELAYS = { capacity: "Waiting for a free worker", agent: "Waiting for a worker that has this agent" };

function Activity({ tool, pause, delay }) {
  if (!isReachable.use()) return "Connection lost. Reconnecting";
  if (delay) return DELAYS[delay];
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
  const idFor = useTurnIds();
  async function fork({ message }) {
    const forked = await send(path`chats/${turn.chat_id}/forks`, { message, after: turn.id }, idFor(message));
    go({ chat: forked.chat_id });
  }
  return html`
    <${FormDialog} title="Fork from here" action="Fork" onSubmit=${fork} onClose=${onClose}>
      <p class="quiet">This starts a chat of your own with everything up to here. The original stays as it is.</p>
      <label>Next message<textarea name="message" rows="3" dir="auto" required autofocus autocomplete="off" /></label>
    <//>
  `;
}

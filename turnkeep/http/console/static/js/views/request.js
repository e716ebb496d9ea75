// One request: what a turn waits for, the controls for someone who may decide it, and then its outcome.
import { useAction } from "../action.js";
import { change, path } from "../api.js";
import { useIsNew } from "../clicks.js";
import { amounts, recentTime } from "../format.js";
import { saying } from "../problem.js";
import { hrefOf } from "../route.js";
import { Alert, Icon, html, useLayoutEffect, useRef, useState } from "../view.js";
import { Pairs } from "./facts.js";

const KINDS = { approval: "Approval", question: "Question", budget: "Budget", event: "Event", workflow: "Workflow" };
const ACCEPTED = { approval: "Approved", question: "Answered", budget: "Granted", event: "Sent", workflow: "Ended" };
const TOO_LATE = "Your decision came too late, and did not count.";

function headline({ kind, agent, name }) {
  if (kind === "approval") return html`<bdi>${agent}</bdi> wants to run <code>${name}</code>`;
  if (kind === "event" || kind === "workflow") {
    return html`<bdi>${agent}</bdi> waits for the ${kind} <code>${name}</code>`;
  }
  return html`<bdi>${agent}</bdi> ${kind === "question" ? "has a question" : "has reached its budget for this turn"}`;
}

function decide({ id, kind, chat_id, name }, { verb = "answer", ...fields }) {
  const deciding =
    kind === "event" && verb !== "deny"
      ? change("POST", path`chats/${chat_id}/events`, { name, ...fields })
      : change("POST", path`requests/${id}/${verb}`, verb === "approve" ? undefined : fields);
  return deciding.catch(saying({ already_decided: TOO_LATE }));
}

/** A card never shrinks, so that no other card slides under the pointer. */
function useSteadyHeight() {
  const card = useRef();
  useLayoutEffect(() => void (card.current.style.minHeight = `${card.current.getBoundingClientRect().height}px`));
  return card;
}

export function Request({ facts, details, linksToChat }) {
  const [action, isNew, card] = [useAction("Your decision did not count."), useIsNew(), useSteadyHeight()];
  const [isSent, setSent] = useState(false);
  const submit = action.onSubmit(async (fields) => {
    card.current.focus({ preventScroll: true }); // the controls are about to go
    await decide(facts, fields);
    setSent(true);
  });
  if (!facts) {
    const gone = html`<p class="quiet">This request was erased, or has expired.</p>`;
    return html`<article class="request settled" tabindex="-1" ref=${card}>${gone}</article>`;
  }
  const wasLate = action.error?.code === "already_decided";
  const isOpen = facts.state === "open" && !wasLate;
  const decider = facts.to === "sender" ? html`<bdi>${facts.sender}</bdi>` : "an operator";
  const awaited = facts.kind === "workflow" ? "It goes on when the workflow ends." : html`Waiting for ${decider}.`;
  const controls = html`
    <form onSubmit=${submit}>
      <fieldset class="buttons" disabled=${isNew || isSent || action.isBusy}>
        <${Controls} ...${facts} choices=${details?.choices ?? []} />
      </fieldset>
    </form>
  `;
  return html`
    <article class="request ${isOpen ? "" : "settled"}" aria-label=${KINDS[facts.kind]} tabindex="-1" ref=${card}>
      <header>
        <span class="state ${isOpen ? "waiting" : ""}">${KINDS[facts.kind]}</span>
        <span class="line quiet small">
          Asked by <bdi>${facts.sender}</bdi> · ${recentTime(facts.created_at)}
        </span>
        ${linksToChat && html`<a class="small" href=${hrefOf({ chat: facts.chat_id })}>Open chat</a>`}
      </header>
      <h2>${headline(facts)}</h2>
      ${details && html`<${Details} ...${details} />`}
      ${isOpen && (facts.may_decide ? controls : html`<p class="quiet">${awaited}</p>`)}
      ${isOpen ? html`<${Alert} error=${action.error} />` : html`<${Outcome} ...${facts} wasLate=${wasLate} />`}
    </article>
  `;
}

function Details({ asked_again_because: why, arguments: given, question, answer, budget }) {
  const { spent, limit, grant } = budget ?? {};
  const pairs = budget && { Spent: amounts(spent), Limit: amounts(limit), "A grant adds": amounts(grant) };
  return html`
    ${why && html`<p class="warning"><strong>Asked again.</strong> <bdi>${why}</bdi></p>`}
    ${given && html`<pre tabindex="0">${given}</pre>`}
    ${question && html`<p class="plain-text">${question}</p>`}
    ${answer && html`<p class="plain-text quiet">Your answer: ${answer}</p>`}
    ${pairs && html`<${Pairs} pairs=${pairs} />`}
  `;
}

function Outcome({ kind, state, decided_by: decider, wasLate }) {
  const [icon, words] = {
    open: ["info", "Decided already"], // until the next look tells how
    approved: ["check", ACCEPTED[kind]],
    denied: ["x", "Denied"],
    closed: ["circle-stop", "Closed: its turn ended first"],
  }[state];
  return html`
    <p class="outcome ${state}" role="status">
      <${Icon} name=${icon} />
      <span>
        <strong>${words}${decider && html` by <bdi>${decider}</bdi>`}.</strong>
        ${wasLate && html`<span class="too-late"> ${TOO_LATE}</span>`}
      </span>
    </p>
  `;
}

function Controls({ kind, choices, sender, sender_removed: isOrphaned }) {
  const field = (name, label, required) =>
    html`<input name=${name} aria-label=${label} placeholder=${label} required=${required} autocomplete="off" />`;
  // Deny comes first, so that Enter in the note's field never approves.
  const deny = html`<button class="plain" name="verb" value="deny">Deny</button>`;
  const accept = (verb, label) => html`<button class="primary" name="verb" value=${verb}>${label}</button>`;
  if (isOrphaned) return [html`<p class="quiet"><bdi>${sender}</bdi> is no longer a member.</p>`, deny];
  if (kind === "approval") return [field("note", "Note, if you deny"), deny, accept("approve", "Approve")];
  if (kind === "budget") return [deny, accept("grant", "Grant")];
  if (kind === "event") return [field("payload", "Payload"), html`<button class="primary">Send the event</button>`];
  if (!choices.length) return [field("text", "Your answer", true), accept("answer", "Answer")];
  return choices.map((choice) => html`<button class="plain" name="text" value=${choice}>${choice}</button>`);
}

// What a turn waits for, and the controls for someone who may decide it.
import { useAction } from "../action.js";
import { change, getRows, path } from "../api.js";
import { recentTime } from "../format.js";
import { usePoll } from "../polling.js";
import { hrefOf } from "../route.js";
import { Alert, html } from "../view.js";

const KINDS = { approval: "Approval", question: "Question", budget: "Budget", event: "Event" };

/** Seeing details is an audited read, so they are fetched only when the open requests change. */
export function useDetails(open, chat) {
  const ids = open?.rows.map((request) => request.id + request.may_decide).join();
  async function load(last) {
    if (!ids || ids === last?.ids) return last;
    return { ids, ...(await getRows("requests", { count: open.rows.length, query: { chat } })) };
  }
  const { value, error } = usePoll(load, 5, [ids]);
  const stillOpen = (request) => open?.rows.some(({ id }) => id === request.id);
  return { rows: value?.rows.filter(stillOpen), error };
}

export function ChatRequests({ chat }) {
  const open = usePoll(() => getRows("requests", { query: { chat, details: false } }), 3).value;
  return useDetails(open, chat).rows?.map((request) => html`<${Request} key=${request.id} request=${request} />`);
}

function headline({ kind, agent, name }) {
  if (kind === "approval") return html`<bdi>${agent}</bdi> wants to run <code>${name}</code>`;
  if (kind === "event") return html`<bdi>${agent}</bdi> waits for the event <code>${name}</code>`;
  return html`<bdi>${agent}</bdi> ${kind === "question" ? "has a question" : "has reached its budget for this turn"}`;
}

function decide({ id, kind, chat_id, name }, { verb = "answer", ...fields }) {
  if (kind === "event") return change("POST", path`chats/${chat_id}/events`, { name, ...fields });
  return change("POST", path`requests/${id}/${verb}`, verb === "approve" ? undefined : fields);
}

export function Request({ request, linksToChat }) {
  const action = useAction();
  return html`
    <article class="request" aria-label=${KINDS[request.kind]}>
      <header>
        <span class="state waiting">${KINDS[request.kind]}</span>
        <time class="quiet small" datetime=${request.created_at}>${recentTime(request.created_at)}</time>
        ${linksToChat && html`<a class="small" href=${hrefOf({ chat: request.chat_id })}>Open chat</a>`}
      </header>
      <h2>${headline(request)}</h2>
      ${
        request.asked_again_because &&
        html`<p class="asked-again"><strong>Asked again.</strong> <bdi>${request.asked_again_because}</bdi></p>`
      }
      ${request.arguments && html`<pre tabindex="0">${request.arguments}</pre>`}
      ${request.question && html`<p class="question" dir="auto">${request.question}</p>`}
      ${
        request.may_decide
          ? html`<form onSubmit=${action.onSubmit((fields) => decide(request, fields))}>
            <fieldset class="buttons" disabled=${action.isBusy}><${Controls} request=${request} /></fieldset>
          </form>`
          : html`<p class="quiet">Waiting for an operator.</p>`
      }
      <${Alert} error=${action.error} />
    </article>
  `;
}

function Controls({ request }) {
  const field = (name, label, required) =>
    html`<input name=${name} aria-label=${label} placeholder=${label} required=${required} autocomplete="off" />`;
  // Deny comes first, so that Enter in the note's field never approves.
  const denyOr = (verb, label) => html`
    <button class="plain" name="verb" value="deny">Deny</button>
    <button class="primary" name="verb" value=${verb}>${label}</button>
  `;
  if (request.kind === "approval") return [field("note", "Note, if you deny"), denyOr("approve", "Approve")];
  if (request.kind === "budget") return denyOr("grant", "Grant as much again");
  if (request.kind === "event")
    return [field("payload", "Payload"), html`<button class="primary">Send the event</button>`];
  if (!request.choices.length)
    return [field("text", "Your answer", true), html`<button class="primary">Answer</button>`];
  return request.choices.map((choice) => html`<button class="plain" name="text" value=${choice}>${choice}</button>`);
}

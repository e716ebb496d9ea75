// The rows of one shelf of the viewer's list.
import { mark } from "../api.js";
import { timeOf } from "../chat-list.js";
import { focusNeighbour } from "../focus.js";
import { STATES, fullTime, shortTime, titleOf, withoutMarks } from "../format.js";
import { hrefOf } from "../route.js";
import { useOutbox } from "../unsent.js";
import { Alert, Icon, IconButton, Mark, html } from "../view.js";
import { ShowMore } from "./show-more.js";
import { attempt } from "./toasts.js";

const moveByArrows = (event) => focusNeighbour(event, "[open] a.row");

export function ChatList({ list: { shelf, groups, older = [], hasMore, error, showMore }, openId }) {
  const { pinned = [], agents = [] } = groups ?? {};
  const row = (each) =>
    html`<${Row} key=${each.id} row=${each} isOpen=${each.id === openId} isRemoved=${shelf.query.removed} />`;
  const rows = (label, some) => html`<ul aria-label=${label}>${some.map(row)}</ul>`;
  const byDay = ({ day, rows: some }) => html`<h3>${day}</h3>${rows(day, some)}`;
  return html`
    <nav aria-label=${shelf.name} onKeyDown=${moveByArrows}>
      <${Alert} error=${error}>${groups ? "This list may be out of date." : "The list could not be loaded."}<//>
      ${groups && pinned.length + agents.length === 0 && html`<p class="quiet">${shelf.empty}</p>`}
      ${pinned.length > 0 && html`<${Group} icon="pin" name="Pinned">${rows("Pinned", pinned)}<//>`}
      ${agents.map(({ agent, days }) => html`<${Group} key=${agent} icon="bot" name=${agent}>${days.map(byDay)}<//>`)}
      ${older.length > 0 && html`<${Group} icon="clock" name="Older">${rows("Older", older)}<//>`}
      <${ShowMore} hasMore=${hasMore} onMore=${showMore} />
    </nav>
  `;
}

const Group = ({ icon, name, children }) => html`
  <details open>
    <summary>
      <h2><${Icon} name=${icon} /><span class="line">${name}</span><${Icon} name="chevron-down" /></h2>
    </summary>
    ${children}
  </details>
`;

function Row({ row, isOpen, isRemoved }) {
  const hasUnsent = useOutbox(row.id).some((message) => message.error);
  const [time, href] = [timeOf(row), hrefOf({ chat: row.id })];
  function restore(event) {
    event.currentTarget.closest("details").firstChild.focus(); // this row is about to go
    attempt(() => mark(row.id, "restore"));
  }
  return html`
    <li>
      <a class="row ${row.unread ? "unread" : ""}" href=${href} aria-current=${isOpen ? "page" : null}>
        <span class="row-line">
          <bdi class="line title">${titleOf(row)}</bdi>
          ${row.title_by_model && html`<${Mark} icon="sparkles" label="Title written by the model" />`}
          ${row.shared_with_you && html`<${Mark} icon="users" label="Shared with you" />`}
          <time datetime=${time} title=${fullTime(time)}>${shortTime(time)}</time>
        </span>
        <span class="row-line">
          ${hasUnsent && html`<span class="state failed">Not sent</span>`}
          ${row.state !== "done" && html`<span class="state ${row.state}">${STATES[row.state]}</span>`}
          <bdi class="line preview">${withoutMarks(row.preview)}</bdi>
          ${row.unread && html`<span class="dot" role="img" aria-label="Unread" />`}
        </span>
      </a>
      ${isRemoved && html`<${IconButton} icon="undo-2" label="Put back ${titleOf(row)}" onClick=${restore} />`}
    </li>
  `;
}

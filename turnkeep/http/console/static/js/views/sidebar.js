import { grouped } from "../chat-list.js";
import { focusNeighbour } from "../focus.js";
import { STATES, fullTime, shortTime, titleOf, withoutMarks } from "../format.js";
import { hrefOf, route } from "../route.js";
import { Icon, IconButton, Mark, html, useEffect, useRef } from "../view.js";
import { Account } from "./account.js";
import { isDrawerOpen } from "./page-header.js";

export function Sidebar({ me, list, requests }) {
  const [place, isOpen, element] = [route.use(), isDrawerOpen.use(), useRef()];
  const toDecide = requests?.rows.filter((request) => request.may_decide).length;
  useEffect(() => void (isOpen && element.current.querySelector(".drawer-only").focus()), [isOpen]);
  const close = () => isDrawerOpen.set(false);
  return html`
    <aside class="sidebar" ref=${element} onClick=${(event) => event.target.closest("a") && close()}>
      <div class="brand">
        <img src="static/logo.svg" alt="" width="22" height="22" />turnkeep
        <${IconButton} icon="x" label="Close the list of chats" class="icon-button drawer-only" onClick=${close} />
      </div>
      <div class="places">
        <a class="new-chat" href="#"><${Icon} name="square-pen" />New conversation</a>
        <a href=${hrefOf({ page: "approvals" })} aria-current=${place.page === "approvals" ? "page" : null}>
          <${Icon} name="shield-check" />Approvals ${toDecide > 0 && html`<span class="count">${toDecide}</span>`}
        </a>
        <button aria-pressed=${list.archived} onClick=${() => list.showArchive(!list.archived)}>
          <${Icon} name="archive" />Archive
          ${list.archived && html`<span class="hint" aria-hidden="true">Back to chats</span>`}
        </button>
      </div>
      <nav aria-label=${list.archived ? "Archived chats" : "Chats"} onKeyDown=${moveByArrows}>
        ${list.rows ? html`<${Groups} list=${list} />` : html`<p class="quiet">${list.error?.message}</p>`}
      </nav>
      ${me && html`<${Account} me=${me} />`}
    </aside>
  `;
}

function Groups({ list }) {
  const { pinned, agents } = grouped(list.rows);
  if (!list.rows.length) return html`<p class="quiet">${list.archived ? "Nothing is archived." : "No chats yet."}</p>`;
  return html`
    ${
      pinned.length > 0 &&
      html`<section>
      <h2><${Icon} name="pin" />Pinned</h2>
      <${Rows} label="Pinned" rows=${pinned} />
    </section>`
    }
    ${agents.map(
      ({ agent, days }) => html`
        <section key=${agent} aria-label=${agent}>
          <h2><${Icon} name="bot" /><span class="line">${agent}</span></h2>
          ${days.map(({ day, rows }) => html`<h3>${day}</h3><${Rows} label=${day} rows=${rows} />`)}
        </section>
      `,
    )}
    ${list.hasMore && html`<button class="more" onClick=${list.showMore}>Show more</button>`}
  `;
}

const Rows = ({ label, rows }) => html`
  <ul aria-label=${label}>
    ${rows.map((row) => html`<${Row} key=${row.id} row=${row} />`)}
  </ul>
`;

const Row = ({ row }) => html`
  <li>
    <a
      class="row ${row.unread ? "unread" : ""}"
      href=${hrefOf({ chat: row.id })}
      aria-current=${route.get().chat === row.id ? "page" : null}
    >
      <span class="row-line">
        <bdi class="line title">${titleOf(row)}</bdi>
        ${row.title_by_model && html`<${Mark} icon="sparkles" label="Title written by the model" />`}
        ${row.shared_with_you && html`<${Mark} icon="users" label="Shared with you" />`}
        <time datetime=${row.last_activity} title=${fullTime(row.last_activity)}>${shortTime(row.last_activity)}</time>
      </span>
      <span class="row-line">
        ${row.state !== "done" && html`<span class="state ${row.state}">${STATES[row.state]}</span>`}
        <bdi class="line preview">${withoutMarks(row.preview)}</bdi>
        ${row.unread && html`<span class="dot" role="img" aria-label="Unread" />`}
      </span>
    </a>
  </li>
`;

const moveByArrows = (event) => focusNeighbour(event, "a.row");

import { SHELVES, useChatList } from "../chat-list.js";
import { useLive } from "../live.js";
import { getOpen } from "../requests.js";
import { hrefOf, route } from "../route.js";
import { Icon, IconButton, html, useEffect, useRef } from "../view.js";
import { Account } from "./account.js";
import { ChatList } from "./chat-list.js";
import { isDrawerOpen } from "./page-header.js";

export function Sidebar({ me }) {
  const [place, isOpen, element, list] = [route.use(), isDrawerOpen.use(), useRef(), useChatList()];
  useEffect(() => void (isOpen && element.current.querySelector(".drawer-only").focus()), [isOpen]);
  const close = () => isDrawerOpen.set(false);
  const shelf = (each) =>
    html`<button aria-pressed=${each === list.shelf} onClick=${() => list.show(each)}>${each.name}</button>`;
  return html`
    <aside class="sidebar" ref=${element} onClick=${(event) => event.target.closest("a") && close()}>
      <div class="brand">
        <img src="static/logo.svg" alt="" width="22" height="22" />turnkeep
        <${IconButton} icon="x" label="Close the list of chats" class="icon-button drawer-only" onClick=${close} />
      </div>
      <div class="places">
        <a class="new-chat" href="#"><${Icon} name="square-pen" />New conversation</a>
        ${me?.content && html`<${Place} page="search" icon="search">Search<//>`}
        <${Place} page="approvals" icon="shield-check">Approvals <${ToDecide} /><//>
        ${["operator", "admin"].includes(me?.role) && html`<${Place} page="ratings" icon="thumbs-up">Ratings<//>`}
      </div>
      <div class="shelves" role="group" aria-label="Which chats to list">${SHELVES.map(shelf)}</div>
      <${ChatList} key=${list.shelf.name} list=${list} openId=${place.chat} />
      ${me && html`<${Account} me=${me} />`}
    </aside>
  `;
}

const Place = ({ page, icon, children }) => html`
  <a href=${hrefOf({ page })} aria-current=${route.get().page === page ? "page" : null}>
    <${Icon} name=${icon} />${children}
  </a>
`;

function ToDecide() {
  const { value, error } = useLive("requests", () => getOpen());
  if (error) return html`<span class="count unknown" title="The requests could not be counted">?</span>`;
  const count = value?.rows.filter((request) => request.may_decide).length;
  return count > 0 && html`<span class="count">${count}${value.hasMore && "+"}</span>`;
}

// The frame around every page.
import { get } from "../api.js";
import { isReachable } from "../connection.js";
import { useChanges, useLive } from "../live.js";
import { route } from "../route.js";
import { recognize } from "../session.js";
import { Alert, html, useEffect } from "../view.js";
import { Approvals } from "./approvals.js";
import { Chat } from "./chat.js";
import { NewChat } from "./new-chat.js";
import { isDrawerOpen } from "./page-header.js";
import { Ratings } from "./ratings.js";
import { Search } from "./search.js";
import { Sidebar } from "./sidebar.js";
import { Toasts } from "./toasts.js";

const PAGES = new Map(Object.entries({ search: Search, approvals: Approvals, ratings: Ratings }));

export function Console() {
  const [place, isOpen] = [route.use(), isDrawerOpen.use()];
  const { value: me, error } = useLive("me", () => get("me").then(recognize));
  useChanges(place);
  useEffect(() => () => isDrawerOpen.set(false), [place]);

  let page = html`<${PAGES.get(place.page) ?? NewChat} me=${me} />`;
  if (place.chat) {
    const { chat, link } = place;
    page = html`<${Chat} key=${[chat, link].join()} id=${chat} link=${link} me=${me} />`;
  }
  const close = () => isDrawerOpen.set(false);
  return html`
    <div class="console ${isOpen ? "drawer-open" : ""}" onKeyDown=${(event) => event.key === "Escape" && close()}>
      <button class="skip" onClick=${() => document.querySelector("main").focus()}>Skip the list of chats</button>
      <${Sidebar} me=${me} />
      <div class="scrim" onClick=${close} />
      <main tabindex="-1" inert=${isOpen}>
        ${!isReachable.use() && html`<p class="offline" role="status">No connection. Trying again…</p>`}
        ${me ? page : error && html`<div class="centered"><${Alert} error=${error} /></div>`}
      </main>
      <${Toasts} />
    </div>
  `;
}

// The frame around every page.
import { get, getRows, isReachable } from "../api.js";
import { useChatList } from "../chat-list.js";
import { usePoll } from "../polling.js";
import { route } from "../route.js";
import { html, useEffect } from "../view.js";
import { Approvals } from "./approvals.js";
import { Chat } from "./chat.js";
import { Dialogs, closeDialog } from "./dialog.js";
import { NewChat } from "./new-chat.js";
import { isDrawerOpen } from "./page-header.js";
import { Sidebar } from "./sidebar.js";
import { Toasts } from "./toasts.js";

export function Console() {
  const [place, isOpen] = [route.use(), isDrawerOpen.use()];
  const { value: me, error } = usePoll(() => get("me"), 30);
  const requests = usePoll(() => getRows("requests", { count: 200, query: { details: false } }), 4).value;
  const list = useChatList(place.chat);
  useEffect(() => () => (isDrawerOpen.set(false), closeDialog()), [place]);

  let page = html`<${NewChat} me=${me} />`;
  if (place.page === "approvals") page = html`<${Approvals} open=${requests} />`;
  if (place.chat) {
    const { chat, link } = place;
    page = html`<${Chat} key=${[chat, link].join()} id=${chat} link=${link} row=${list.find(chat)} me=${me} />`;
  }
  const close = () => isDrawerOpen.set(false);
  return html`
    <div class="console ${isOpen ? "drawer-open" : ""}" onKeyDown=${(event) => event.key === "Escape" && close()}>
      <button class="skip" onClick=${() => document.querySelector("main").focus()}>Skip the list of chats</button>
      <${Sidebar} me=${me} list=${list} requests=${requests} />
      <div class="scrim" onClick=${close} />
      <main tabindex="-1" inert=${isOpen}>
        ${!isReachable.use() && html`<p class="offline" role="status">The server cannot be reached. Reconnecting…</p>`}
        ${me ? page : error && html`<div class="centered"><p class="alert" role="alert">${error.message}</p></div>`}
      </main>
      <${Dialogs} />
      <${Toasts} />
    </div>
  `;
}

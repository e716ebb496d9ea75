import { go } from "../route.js";
import { signOut } from "../session.js";
import { Avatar, html } from "../view.js";
import { FormDialog, openDialog } from "./dialog.js";
import { Menu } from "./menu.js";

const openChat = async ({ id }) => go({ chat: id.trim().toLowerCase() });

const OpenById = () => html`
  <${FormDialog} title="Open a chat by ID" action="Open" onSubmit=${openChat}>
    <label>Chat ID<input name="id" required autofocus autocomplete="off" /></label>
  <//>
`;

export function Account({ me }) {
  const items = [
    { icon: "hash", label: "Open a chat by ID", run: () => openDialog(html`<${OpenById} />`) },
    { icon: "log-out", label: "Sign out", run: signOut },
  ];
  return html`
    <footer class="account">
      <${Avatar} name=${me.name} />
      <div>
        <strong class="line">${me.name}</strong>
        <span class="line quiet">${me.role} in ${me.tenant}</span>
      </div>
      <${Menu} label="Account" items=${items} opens="up" />
    </footer>
  `;
}

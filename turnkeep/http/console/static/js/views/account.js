import { go, placeIn } from "../route.js";
import { signOut } from "../session.js";
import { Avatar, html } from "../view.js";
import { FormDialog, useDialog } from "./dialog.js";
import { Menu } from "./menu.js";

const CHAT_ID = /[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}/;

async function openChat({ pasted }) {
  const { chat = pasted, link } = placeIn(pasted.trim());
  const [id] = chat.toLowerCase().match(CHAT_ID) ?? [];
  if (!id) throw new Error("That is neither a chat's ID nor its address. Its menu has the ID, under Facts and cost.");
  go({ chat: id, ...(link && { link }) });
}

const OpenById = ({ onClose }) => html`
  <${FormDialog} title="Open a chat by ID" action="Open" onSubmit=${openChat} onClose=${onClose}>
    <label>Chat ID or address<input name="pasted" required autofocus autocomplete="off" /></label>
  <//>
`;

export function Account({ me }) {
  const dialog = useDialog();
  const items = [
    { icon: "hash", label: "Open a chat by ID", run: () => dialog.open(OpenById) },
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
    ${dialog.render()}
  `;
}

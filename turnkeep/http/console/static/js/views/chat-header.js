// A chat's title, and what can be done with the chat as a whole.
import { call, change, mark, path } from "../api.js";
import { copy } from "../clipboard.js";
import { textOf } from "../connection.js";
import { counted, titleOf } from "../format.js";
import { go } from "../route.js";
import { Button, html } from "../view.js";
import { DeleteChat } from "./deleting.js";
import { FormDialog, useDialog } from "./dialog.js";
import { FactsDialog } from "./facts.js";
import { Menu } from "./menu.js";
import { PageHeader } from "./page-header.js";
import { Reads } from "./reads.js";
import { Share } from "./share.js";
import { toast } from "./toasts.js";

export function copyAsMarkdown(id, access, through) {
  const text = textOf(call("GET", path`chats/${id}/export`, { access, query: { through } }));
  return copy(text).then(() => toast("Copied as Markdown."));
}

/** The menu's items for the viewer's own list. */
function marking({ id, marks }) {
  if (!marks) return [];
  const item = (icon, label, kind) => ({ icon, label, run: () => mark(id, kind) });
  if (marks.removed) return [item("undo-2", "Put back on my list", "restore")];
  async function remove() {
    await mark(id, "remove");
    go({});
    toast("Removed from your list. Nothing is erased.", item("undo-2", "Put back", "restore"));
  }
  return [
    marks.unread && item("check", "Mark as read", "read"),
    marks.pinned ? item("pin-off", "Unpin", "unpin") : item("pin", "Pin", "pin"),
    marks.archived ? item("inbox", "Unarchive", "unarchive") : item("archive", "Archive", "archive"),
    { icon: "eye-off", label: "Remove from my list", run: remove },
  ];
}

/** `page` is there if the viewer may read the chat. */
export function ChatHeader({ facts, page, me, access, reread }) {
  const { id, owner } = facts;
  const dialog = useDialog();
  const can = (ability) => facts.can.includes(ability);
  const opening = (icon, label, View) => ({ icon, label, run: () => dialog.open(View) });
  const items = [
    page && can("rename") && opening("pencil", "Rename", Rename),
    page && { icon: "copy", label: "Copy as Markdown", run: () => copyAsMarkdown(id, access) },
    can("share") && opening("eye", "Who read this chat", Reads),
    can("unshare") && !can("share") && opening("users", "Who has access", Share),
    opening("info", "Facts and cost", FactsDialog),
    ...marking(facts),
    can("delete") && opening("trash", "Delete", DeleteChat),
  ];
  const turnsLeft = facts.turn_count - facts.turns_gone;
  const subtitle = [facts.agent, owner && owner !== me.name && `${owner}'s chat`, counted(turnsLeft, "turn")];
  return html`
    <${PageHeader} title=${titleOf(page)} subtitle=${subtitle.filter(Boolean).join(" · ")}>
      ${can("share") && html`<${Button} icon="share-2" label="Share" onClick=${() => dialog.open(Share)} />`}
      <${Menu} label="Chat actions" items=${items} />
    <//>
    ${dialog.render({ facts, page, reread })}
  `;
}

function Rename({ page, reread, onClose }) {
  const rename = (fields) => change("PUT", path`chats/${page.id}/title`, fields).then(reread);
  const selectAll = (event) => event.target.select();
  // The field starts afresh when something expires, since it may hold those words.
  const kept = [page.turns_gone, page.title === null].join();
  return html`
    <${FormDialog} title="Rename this chat" action="Rename" onSubmit=${rename} onClose=${onClose}>
      <label key=${kept}>
        Title
        <input name="title" defaultValue=${page.title} required autofocus autocomplete="off" onFocus=${selectAll} />
      </label>
    <//>
  `;
}

// A chat's title, and what can be done with the chat as a whole.
import { call, change, path } from "../api.js";
import { copy } from "../clipboard.js";
import { counted, titleOf } from "../format.js";
import { go } from "../route.js";
import { Button, html } from "../view.js";
import { Dialog, FormDialog, openDialog } from "./dialog.js";
import { Facts } from "./facts.js";
import { Menu } from "./menu.js";
import { PageHeader } from "./page-header.js";
import { Reads } from "./reads.js";
import { Share } from "./share.js";
import { attempt, toast } from "./toasts.js";

const mark = (id, kind) => change("POST", path`chats/${id}/marks`, { mark: kind });

export function copyAsMarkdown(id, access, through) {
  const text = call("GET", path`chats/${id}/export`, { access, query: { through } }).then((reply) => reply.text());
  return copy(text).then(() => toast("Copied as Markdown."));
}

/** `row` is the chat's row in the viewer's list, if it is among those loaded. `page` is there if they may read it. */
export function ChatHeader({ facts, page, row, me, access, reread }) {
  const { id, owner } = facts;
  const can = (ability) => facts.can.includes(ability);
  const title = titleOf(page && (row ?? page));
  const marking = (icon, label, kind) => can("mark") && { icon, label, run: () => mark(id, kind) };
  const opening = (icon, label, dialog) => ({ icon, label, run: () => openDialog(dialog) });
  async function remove() {
    await mark(id, "remove");
    go({});
    toast("Removed from your list. Nothing is erased.", { label: "Put back", run: () => mark(id, "read") });
  }
  function markRead(event) {
    event.currentTarget.parentElement.querySelector("[aria-haspopup]").focus(); // this button is about to go
    attempt(() => mark(id, "read"));
  }
  const items = [
    can("rename") && opening("pencil", "Rename", html`<${Rename} id=${id} title=${title} onDone=${reread} />`),
    row?.pinned ? marking("pin-off", "Unpin", "unpin") : marking("pin", "Pin", "pin"),
    row?.archived ? marking("inbox", "Unarchive", "unarchive") : marking("archive", "Archive", "archive"),
    page && { icon: "copy", label: "Copy as Markdown", run: () => copyAsMarkdown(id, access) },
    can("share") && opening("eye", "Who read this chat", html`<${Reads} id=${id} />`),
    opening("info", "Facts and cost", html`<${Dialog} title="Facts and cost"><${Facts} facts=${facts} /><//>`),
    !row && marking("undo-2", "Put back on my list", "read"),
    can("mark") && { icon: "eye-off", label: "Remove from my list", run: remove },
  ];
  const subtitle = [facts.agent, owner && owner !== me.name && `${owner}'s chat`, counted(facts.turn_count, "turn")];
  const share = () => openDialog(html`<${Share} id=${id} mayShare=${can("share")} />`);
  return html`
    <${PageHeader} title=${title} subtitle=${subtitle.filter(Boolean).join(" · ")}>
      ${row?.unread && html`<${Button} icon="check" label="Mark as read" onClick=${markRead} />`}
      ${can("unshare") && html`<${Button} icon="share-2" label="Share" onClick=${share} />`}
      <${Menu} label="Chat actions" items=${items} />
    <//>
  `;
}

function Rename({ id, title, onDone }) {
  const rename = (fields) => change("PUT", path`chats/${id}/title`, fields).then(onDone);
  const selectAll = (event) => event.target.select();
  return html`
    <${FormDialog} title="Rename this chat" action="Rename" onSubmit=${rename}>
      <label>
        Title
        <input name="title" defaultValue=${title} required autofocus autocomplete="off" onFocus=${selectAll} />
      </label>
    <//>
  `;
}

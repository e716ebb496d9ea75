import { useAction } from "../action.js";
import { change, get, getRows, path } from "../api.js";
import { copy } from "../clipboard.js";
import { fullTime } from "../format.js";
import { useLive, useLoad } from "../live.js";
import { saying } from "../problem.js";
import { urlOf } from "../route.js";
import { Alert, Button, Icon, html, useState } from "../view.js";
import { Dialog } from "./dialog.js";

const ICONS = { person: "user", team: "users", link: "link" };
const NO_SHARING = "You can take access away. Sharing takes the content permission: ask an admin for it.";

/** A link's address ends in the same letters, so that any copy of it can be matched to its row. */
const tagOf = (linkId) => linkId.slice(0, 6);

export function Share({ facts: { id, can }, onClose }) {
  const { value: shares, error } = useLive("chat", () => get(path`chats/${id}/shares`));
  const mayShare = can.includes("share");
  const grantee = (share) => html`<${Grantee} key=${share.kind + share.name} id=${id} share=${share} />`;
  return html`
    <${Dialog} title=${mayShare ? "Share this chat" : "Who has access"} onClose=${onClose}>
      <div class="stack">
        ${mayShare ? html`<${Invite} id=${id} />` : html`<p class="quiet">${NO_SHARING}</p>`}
        <${Alert} error=${error} />
        ${shares?.length === 0 && html`<p class="quiet">This chat is shared with nobody.</p>`}
        ${shares?.length > 0 && html`<ul class="people" aria-label="Shared with">${shares.map(grantee)}</ul>`}
        ${mayShare && html`<${Links} id=${id} shares=${shares} />`}
      </div>
    <//>
  `;
}

function rightsOf({ kind, may_continue: mayReply }) {
  if (kind === "team") return "Can read, and reply if their role allows";
  return mayReply ? "Can read and reply" : "Can read";
}

function Grantee({ id, share }) {
  const name = share.kind === "link" ? `Link ending in ${tagOf(share.name)}` : share.name;
  const action = useAction(`${name} still has access.`);
  function remove(event) {
    event.currentTarget.closest("dialog").querySelector(".close").focus(); // this row is about to go
    action.run(() => change("POST", path`chats/${id}/unshare`, { [share.kind]: share.name }));
  }
  return html`
    <li>
      <span class="avatar"><${Icon} name=${ICONS[share.kind]} /></span>
      <div>
        <bdi class="line">${name}</bdi>
        <span class="quiet small">${rightsOf(share)} · ${fullTime(share.created_at)}</span>
        <${Alert} error=${action.error}>Not removed.<//>
      </div>
      <button class="link" aria-label="Remove ${name}" disabled=${action.isBusy} onClick=${remove}>Remove</button>
    </li>
  `;
}

function Links({ id, shares }) {
  const [link, setLink] = useState(null);
  const action = useAction("No link was made.");
  const create = () => action.run(async () => setLink(await change("POST", path`chats/${id}/links`)));
  const isAlive = link && shares?.some((share) => share.name === link.id);
  const url = isAlive && urlOf({ chat: id, link: link.secret, tag: tagOf(link.id) });
  return html`
    <div class="link-sharing">
      <p class="quiet small">Members who have a link can read. Each is shown only once.</p>
      ${url && html`<${NewLink} key=${url} url=${url} />`}
      <${Button} icon="link" label=${url ? "Create another link" : "Create a link"} onClick=${create} />
      <${Alert} error=${action.error} />
    </div>
  `;
}

function Invite({ id }) {
  const action = useAction("The chat was not shared.");
  const [kind, setKind] = useState("person");
  const teams = useLoad(() => getRows("teams", { count: 200 })).value?.rows ?? [];
  async function share({ name }, form) {
    const unknown = saying({ not_found: `There is no ${kind} named “${name}”. Check the spelling and capitals.` });
    await change("POST", path`chats/${id}/shares`, { [kind]: name }).catch(unknown);
    form.elements.name.value = "";
  }
  return html`
    <form class="buttons" onSubmit=${action.onSubmit(share)}>
      <select aria-label="Share with" onChange=${(event) => setKind(event.target.value)}>
        <option value="person">Person</option>
        <option value="team">Team</option>
      </select>
      <input
        name="name"
        aria-label="Name"
        placeholder="Name"
        list="teams"
        required
        autofocus
        autocomplete="off"
        autocapitalize="none"
      />
      <datalist id="teams">${kind === "team" && teams.map((team) => html`<option value=${team} />`)}</datalist>
      <button class="primary" disabled=${action.isBusy}>Share</button>
    </form>
    <${Alert} error=${action.error} />
  `;
}

function NewLink({ url }) {
  const action = useAction("The link was not copied.");
  const [isCopied, setCopied] = useState(false);
  const copyIt = async () => setCopied(await action.run(() => copy(url)));
  return html`
    <div class="buttons">
      <input readonly aria-label="Link" value=${url} onFocus=${(event) => event.target.select()} />
      <${Button} icon=${isCopied ? "check" : "copy"} label=${isCopied ? "Copied" : "Copy"} onClick=${copyIt} />
    </div>
    <${Alert} error=${action.error} />
  `;
}

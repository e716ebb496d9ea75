import { useAction } from "../action.js";
import { change, get, getRows, path } from "../api.js";
import { copy } from "../clipboard.js";
import { fullTime } from "../format.js";
import { useLoad, usePoll } from "../polling.js";
import { urlOf } from "../route.js";
import { Alert, Button, Icon, html, useState } from "../view.js";
import { Dialog } from "./dialog.js";

const ICONS = { person: "user", team: "users", link: "link" };

export function Share({ id, mayShare }) {
  const shares = usePoll(() => get(path`chats/${id}/shares`), 10);
  const [link, setLink] = useState(null);
  const action = useAction();
  const createLink = () => action.run(async () => setLink(await change("POST", path`chats/${id}/links`)));
  const unshare = ({ kind, name }) => action.run(() => change("POST", path`chats/${id}/unshare`, { [kind]: name }));
  const grantee = (share) => {
    const name = share.kind === "link" ? `Link ${share.name.slice(0, 6)}` : share.name;
    const rights = share.kind === "link" ? "Can read" : "Can read and reply";
    return html`
      <li key=${share.kind + share.name}>
        <span class="avatar"><${Icon} name=${ICONS[share.kind]} /></span>
        <div>
          <bdi class="line">${name}</bdi>
          <span class="quiet small">${rights} · ${fullTime(share.created_at)}</span>
        </div>
        <button class="link" aria-label="Remove ${name}" onClick=${() => unshare(share)}>Remove</button>
      </li>
    `;
  };
  const isLinkAlive = link && shares.value?.some((share) => share.name === link.id);
  return html`
    <${Dialog} title="Share this chat">
      <div class="stack">
        ${mayShare && html`<${Invite} id=${id} action=${action} />`}
        <${Alert} error=${action.error ?? shares.error} />
        ${shares.value?.length === 0 && html`<p class="quiet">This chat is shared with nobody.</p>`}
        ${
          shares.value?.length > 0 &&
          html`<ul class="people" aria-label="Shared with">${shares.value.map(grantee)}</ul>`
        }
        ${
          mayShare &&
          html`<div class="link-sharing">
          <p class="quiet small">Members who have the link can read. It is shown only once.</p>
          ${
            isLinkAlive
              ? html`<${NewLink} key=${link.id} url=${urlOf({ chat: id, link: link.secret })} />`
              : html`<${Button} icon="link" label="Create a link" onClick=${createLink} />`
          }
        </div>`
        }
      </div>
    <//>
  `;
}

function Invite({ id, action }) {
  const [kind, setKind] = useState("person");
  const teams = useLoad(() => getRows("teams", { count: 200 })).value?.rows ?? [];
  async function share({ name }, form) {
    await change("POST", path`chats/${id}/shares`, { [kind]: name });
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
  `;
}

function NewLink({ url }) {
  const action = useAction();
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

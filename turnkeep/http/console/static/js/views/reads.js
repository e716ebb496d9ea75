// For the owner: who read the chat with a reason.
import { getRows, path } from "../api.js";
import { fullTime } from "../format.js";
import { useLive } from "../live.js";
import { Alert, Avatar, Icon, html, useState } from "../view.js";
import { Dialog, useDialog } from "./dialog.js";
import { ShowMore } from "./show-more.js";

const PAGE = 50;

export function ReadsBanner({ facts }) {
  const dialog = useDialog();
  const newest = useLive("chat", () => getRows(path`chats/${facts.id}/reads`, { count: 1 })).value?.rows[0];
  if (!newest) return null;
  return html`
    <p class="banner">
      <${Icon} name="eye" />
      <span><bdi>${newest.reader}</bdi> read this chat on ${fullTime(newest.at)}.</span>
      <button class="link" onClick=${() => dialog.open(Reads)}>See why</button>
    </p>
    ${dialog.render({ facts })}
  `;
}

/** One visit makes several reads: the page, its stream, its log. Those that would look the same are shown once. */
function withoutRepeats(reads) {
  return [
    ...new Map(reads.map((read) => [JSON.stringify([read.reader, read.reason, fullTime(read.at)]), read])).values(),
  ];
}

export function Reads({ facts, onClose }) {
  const [count, setCount] = useState(PAGE);
  const { value, error } = useLive("chat", () => getRows(path`chats/${facts.id}/reads`, { count }), [count]);
  const notice = (read) => html`
    <li>
      <${Avatar} name=${read.reader} />
      <div>
        <span><bdi>${read.reader}</bdi> <time class="quiet small" datetime=${read.at}>${fullTime(read.at)}</time></span>
        <bdi class="reason">${read.reason ?? "The reason is no longer kept."}</bdi>
      </div>
    </li>
  `;
  return html`
    <${Dialog} title="Who read this chat" onClose=${onClose}>
      <div class="stack">
        <p class="quiet">Reads by people it is not shared with, who had to give a reason.</p>
        <${Alert} error=${error} />
        ${value?.rows.length === 0 && html`<p>There are none to show.</p>`}
        <ul class="people">${value && withoutRepeats(value.rows).map(notice)}</ul>
        ${value && html`<${ShowMore} hasMore=${value.hasMore} onMore=${() => setCount(count + PAGE)} />`}
      </div>
    <//>
  `;
}

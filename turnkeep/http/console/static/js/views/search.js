// Finding chats by their words. A query is content, so it stays out of the address and out of storage.
import { get, getRows, path } from "../api.js";
import { focusNeighbour } from "../focus.js";
import { fullTime, shortTime, titleOf, withoutMarks } from "../format.js";
import { useLive } from "../live.js";
import { hrefOf } from "../route.js";
import { viewer } from "../session.js";
import { signal } from "../signal.js";
import { Alert, Icon, Mark, html, useEffect, useLayoutEffect, useRef, useState } from "../view.js";
import { PageHeader } from "./page-header.js";
import { ShowMore } from "./show-more.js";

const PAGE = 20;
const PAUSE_MS = 300;

/** It is still there on coming back from a result. */
const typed = signal("");
viewer.follow(() => typed.set(""));

const hasWord = (text) => /[\p{L}\p{N}]/u.test(text);

/** It changes when something of these chats expires, is erased or is closed to the viewer. */
async function standingOf(rows) {
  const of = (facts) => [facts.can.includes("read"), facts.turns_gone, facts.titled_at];
  const each = (row) => get(path`chats/${row.chat_id}/facts`).then(of, (error) => error.code);
  return JSON.stringify(await Promise.all(rows.map(each)));
}

/** A search is audited, so the same one is made again only if its results may no longer be shown. */
async function search(query, count, last) {
  if (!hasWord(query)) return null;
  const isSame = last?.query === query && last.count === count;
  if (isSame && (await last.standing) === (await standingOf(last.rows))) return last;
  const found = await getRows("search", { count, body: { query } });
  return { ...found, query, count, standing: standingOf(found.rows) };
}

export function Search() {
  const [text, input] = [typed.use(), useRef()];
  const [{ query, count }, setWanted] = useState({ query: text, count: PAGE });
  const hasRows = ({ rows }) => rows.length > 0;
  const { value: found, error } = useLive("me", (last) => search(query, count, last), [query, count], hasRows);
  useLayoutEffect(() => (input.current.focus(), input.current.select()), []);
  useEffect(() => {
    const timer = text !== query && setTimeout(() => setWanted({ query: text, count: PAGE }), PAUSE_MS);
    return () => clearTimeout(timer);
  }, [text, query]);
  const showMore = () => setWanted({ query, count: count + PAGE });
  const isCurrent = found?.query === text;
  const note = found?.rows.length ? "" : "No chat has all of these words in one turn or in its title.";
  const hint = text.trim() && !hasWord(text) && "Type a letter or a digit. Emoji and other signs are not searched.";
  return html`
    <${PageHeader} title="Search" subtitle="Your chats, archived and shared ones too" />
    <div class="scrolls">
      <div class="column stack" role="search" onKeyDown=${(event) => focusNeighbour(event, "input, a.row")}>
        <div class="search-box">
          <${Icon} name="search" />
          <input
            type="search"
            ref=${input}
            dir="auto"
            aria-label="Search your chats"
            placeholder="Words, or their first letters"
            autocomplete="off"
            value=${text}
            onInput=${(event) => typed.set(event.target.value)}
          />
        </div>
        <${Alert} error=${error}>The search failed.<//>
        <div class="results" aria-busy=${hasWord(text) && !isCurrent}>
          <p class="quiet" role="status">${hint || (isCurrent && note)}</p>
          <ul aria-label="Results">${found?.rows.map(Result)}</ul>
          <${ShowMore} key=${query} hasMore=${found?.hasMore} onMore=${showMore} />
        </div>
      </div>
    </div>
  `;
}

const Result = ({ chat_id: chat, turn_id: turn, last_activity: time, ...row }) => html`
  <li key=${chat}>
    <a class="row" href=${hrefOf({ chat, ...(turn && { turn }) })}>
      <span class="row-line">
        <bdi class="line title">${titleOf(row)}</bdi>
        ${row.shared_with_you && html`<${Mark} icon="users" label="Shared with you" />`}
        ${row.archived && html`<span class="state">Archived</span>`}
        <time datetime=${time} title=${fullTime(time)}>${row.agent} · ${shortTime(time)}</time>
      </span>
      ${turn && html`<bdi class="quiet">${withoutMarks(row.snippet)}</bdi>`}
    </a>
  </li>
`;

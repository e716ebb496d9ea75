// For operators: how each agent's answers are rated, and where the comments are.
import { get, getRows } from "../api.js";
import { dayInUtc, fullTime } from "../format.js";
import { useLive } from "../live.js";
import { hrefOf } from "../route.js";
import { Alert, Icon, html, useState } from "../view.js";
import { PageHeader } from "./page-header.js";
import { ShowMore } from "./show-more.js";

const DAYS = 30;
const PAGE = 20;

async function load(count) {
  const since = new Date(Date.now() - (DAYS - 1) * 86_400_000).toISOString();
  const [totals, comments] = await Promise.all([
    get("ratings", { query: { since } }),
    getRows("ratings/comments", { count }),
  ]);
  return { totals, comments };
}

export function Ratings() {
  const [count, setCount] = useState(PAGE);
  const { value: { totals, comments } = {}, error } = useLive("me", () => load(count), [count], Boolean);
  return html`
    <${PageHeader} title="Ratings" subtitle="By agent and day in UTC, for the last ${DAYS} days" />
    <div class="scrolls">
      <div class="column stack">
        <${Alert} error=${error}>The ratings could not be loaded.<//>
        ${totals && (totals.length ? html`<${Totals} totals=${totals} />` : html`<${NoRatings} />`)}
        ${comments?.rows.length > 0 && html`<${Comments} ...${comments} onMore=${() => setCount(count + PAGE)} />`}
      </div>
    </div>
  `;
}

function Totals({ totals }) {
  const row = ({ day, agent, up, down, comments }) =>
    html`<tr>${[dayInUtc(day), agent, up, down, comments].map((cell) => html`<td>${cell}</td>`)}</tr>`;
  return html`
    <table class="totals">
      <thead><tr>${["Day", "Agent", "Good", "Bad", "Comments"].map((name) => html`<th>${name}</th>`)}</tr></thead>
      <tbody>${totals.map(row)}</tbody>
    </table>
  `;
}

function Comments({ rows, hasMore, onMore }) {
  const row = ({ chat_id: chat, turn_id: turn, agent, at }) => html`
    <li>
      <a class="row" href=${hrefOf({ chat, turn })}>
        <span class="row-line"><bdi class="line">An answer of ${agent}</bdi><time>${fullTime(at)}</time></span>
      </a>
    </li>
  `;
  return html`
    <section class="results">
      <h2>Comments</h2>
      <p class="quiet small">A comment is read in its chat, which may take a reason.</p>
      <ul>${rows.map(row)}</ul>
      <${ShowMore} hasMore=${hasMore} onMore=${onMore} />
    </section>
  `;
}

const NoRatings = () => html`
  <div class="empty">
    <${Icon} name="thumbs-up" />
    <h2>No ratings in the last ${DAYS} days</h2>
    <p class="quiet">People rate an answer with the thumbs below it.</p>
  </div>
`;

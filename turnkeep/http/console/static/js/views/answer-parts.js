// An answer in order: its reasoning, its text with the tool calls and files in between, and its sources.
import { hasEnded } from "../conversation.js";
import { Icon, html } from "../view.js";
import { Files } from "./files.js";
import { Markdown, PlainText } from "./text.js";

export function AnswerParts({ answer: { reasoning, text, inserts, sources }, turn, access }) {
  const files = (some = []) =>
    html`<${Files} files=${some} chat=${turn.chat_id} access=${access} isReady=${hasEnded(turn)} />`;
  const blocks = [];
  let from = 0;
  function textUpTo(end) {
    const piece = text.slice(from, (from = Math.max(from, end)));
    if (piece.trim()) blocks.push(html`<${Markdown} key=${blocks.length} text=${piece} />`);
  }
  for (const insert of inserts) {
    textUpTo(insert.at);
    const card = insert.name && html`<${ToolCard} key=${insert.id} ...${insert} state=${turn.state} />`;
    blocks.push(card, files(insert.files));
  }
  textUpTo(text.length);
  return html`
    ${Boolean(reasoning) && html`<${Reasoning} text=${reasoning} />`}
    ${blocks}
    ${sources.length > 0 && html`<ol class="sources" aria-label="Sources">${sources.map(Source)}</ol>`}
  `;
}

const Reasoning = ({ text }) => html`
  <details class="reasoning">
    <summary>Reasoning</summary>
    <${PlainText} text=${text} />
  </details>
`;

const UNFINISHED = { running: "Running", waiting: "Waiting" };

function ToolCard({ name, arguments: given, result, failed, state }) {
  const label = failed ? "Failed" : result === undefined && (UNFINISHED[state] ?? "No result");
  return html`
    <details class="tool-card">
      <summary>
        <${Icon} name="wrench" /><code class="line">${name}</code>
        ${label && html`<span class="state ${failed ? "failed" : state}">${label}</span>`}
        <${Icon} name="chevron-down" />
      </summary>
      ${given && html`<h3>Arguments</h3><pre tabindex="0">${given}</pre>`}
      ${result && html`<h3>Result</h3><pre tabindex="0">${result}</pre>`}
    </details>
  `;
}

/** A model chose the title, so the host is always shown beside it. Only the web is linked to. */
function Source({ url, title }) {
  const host = /^https?:\/\//i.test(url) && URL.canParse(url) && new URL(url).host;
  if (!host) return html`<li><span><bdi class="line">${title ?? url}</bdi></span></li>`;
  return html`
    <li>
      <a href=${url} title=${url} target="_blank" rel="noopener noreferrer">
        ${title && html`<bdi class="line">${title}</bdi>`}<span class="quiet">${host}</span>
      </a>
    </li>
  `;
}

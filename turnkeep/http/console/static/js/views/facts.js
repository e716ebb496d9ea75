import { STATES, cost, fullTime, tokens } from "../format.js";
import { html } from "../view.js";
import { Dialog } from "./dialog.js";

export const Pairs = ({ pairs }) => html`
  <dl class="pairs">
    ${Object.entries(pairs).map(([term, value]) => html`<div><dt>${term}</dt><dd>${value}</dd></div>`)}
  </dl>
`;

export function Facts({ facts }) {
  const pairs = {
    Owner: facts.owner ?? "Nobody",
    Agent: facts.agent,
    State: STATES[facts.state],
    Turns: facts.turn_count,
    Started: fullTime(facts.created_at),
    "Last activity": fullTime(facts.last_activity),
    Tokens: tokens(facts.usage),
    Cost: cost(facts.usage),
    ID: html`<code class="id">${facts.id}</code>`,
  };
  return html`<${Pairs} pairs=${pairs} />`;
}

export const FactsDialog = ({ facts, onClose }) =>
  html`<${Dialog} title="Facts and cost" onClose=${onClose}><${Facts} facts=${facts} /><//>`;

// A turn's tool calls and cost, read only when asked for.
import { getRows, path } from "../api.js";
import { cost, tokens } from "../format.js";
import { useLoad } from "../live.js";
import { Alert, Icon, html } from "../view.js";
import { Pairs } from "./facts.js";

export function TurnDetails({ turn, access }) {
  const load = () => getRows(path`chats/${turn.chat_id}/log`, { access, query: { turn: turn.id } });
  const { value, error } = useLoad(load, [turn.state]);
  const calls = value?.rows.filter((entry) => entry.kind === "tool");
  const usage = { Cost: cost(turn.usage), Tokens: tokens(turn.usage), "Model requests": turn.usage.requests };
  return html`
    <section class="turn-details" aria-label="Tool calls and cost">
      <${Pairs} pairs=${usage} />
      <${Alert} error=${error} />
      ${calls?.length === 0 && html`<p class="quiet small">No tool was called.</p>`}
      ${calls?.map(ToolCall)}
    </section>
  `;
}

const ToolCall = (call) => html`
  <div class="tool-call">
    <p>
      <${Icon} name="wrench" /><code>${call.name}</code>
      ${call.failed && html`<span class="state failed">Failed</span>`}
      ${call.seconds !== null && html`<span class="quiet small">${call.seconds.toFixed(2)} s</span>`}
    </p>
    <pre>${call.arguments}</pre>
    ${call.result !== null && html`<pre class="result">${call.result}</pre>`}
  </div>
`;

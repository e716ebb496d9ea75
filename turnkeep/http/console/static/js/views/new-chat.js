import { get, send } from "../api.js";
import { usePoll } from "../polling.js";
import { go } from "../route.js";
import { Alert, Icon, html, useState } from "../view.js";
import { Composer } from "./composer.js";
import { PageHeader } from "./page-header.js";

export function NewChat({ me }) {
  const { value: catalog, error } = usePoll(() => get("agents"), 10);
  const [chosen, choose] = useState(null);
  const agents = catalog?.filter((entry) => entry.conversation_input) ?? [];
  const agent = (agents.find((each) => each.name === chosen) ?? agents.find((each) => each.router) ?? agents[0])?.name;
  const prompt = agent ? "Who would you like to talk to?" : "No worker offers an agent yet.";
  const start = async (message) => go({ chat: (await send("chats", { agent, message })).chat_id });
  const choice = ({ name, description }) => html`
    <label class="agent-choice" key=${name}>
      <input type="radio" name="agent" checked=${name === agent} onChange=${() => choose(name)} />
      <strong><${Icon} name="bot" /><span class="line">${name}</span></strong>
      ${description && html`<span class="quiet">${description}</span>`}
    </label>
  `;
  return html`
    <${PageHeader} title="New conversation" />
    <div class="centered">
      <div class="column welcome">
        <h2>Hello, <bdi>${me.name}</bdi></h2>
        ${catalog && html`<p class="quiet">${prompt}</p>`}
        <${Alert} error=${error} />
        <div class="agent-choices" role="radiogroup" aria-label="Agent">${agents.map(choice)}</div>
        ${agent && html`<${Composer} placeholder="Message ${agent}" onSend=${start} />`}
      </div>
    </div>
  `;
}

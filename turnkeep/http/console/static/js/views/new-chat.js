import { get } from "../api.js";
import { useLive } from "../live.js";
import { NEW_CHAT, post, useOutbox } from "../unsent.js";
import { Alert, Icon, Note, html, useState } from "../view.js";
import { Composer } from "./composer.js";
import { Outbox } from "./outbox.js";
import { PageHeader } from "./page-header.js";

const NO_CONTENT = "You can start a chat, but not see its answer: that takes the content permission. Ask an admin.";

export const NewChat = ({ me }) => html`
  <${PageHeader} title="New conversation" />
  <div class="centered">
    <div class="column welcome">
      <h2>Hello, <bdi>${me.name}</bdi></h2>
      ${
        me.role === "reader"
          ? html`<${Note} icon="eye">As a reader, you can read chats that are shared with you, but not write.<//>`
          : html`<${Start} me=${me} />`
      }
    </div>
  </div>
`;

function Start({ me }) {
  const { value: catalog, error } = useLive("agents", () => get("agents"));
  const [chosen, choose] = useState(null);
  const agents = catalog?.filter((entry) => entry.conversation_input) ?? [];
  const agent = (agents.find((each) => each.name === chosen) ?? agents.find((each) => each.router) ?? agents[0])?.name;
  const prompt = agent ? "Who would you like to talk to?" : "No agent is available yet.";
  const isStarting = useOutbox(NEW_CHAT).some((message) => message.state === "sending");
  const start = !isStarting && ((message, files) => post(NEW_CHAT, { agent, message }, files));
  const choice = ({ name, description }) => html`
    <label class="agent-choice" key=${name}>
      <input type="radio" name="agent" checked=${name === agent} onChange=${() => choose(name)} />
      <strong><${Icon} name="bot" /><span class="line">${name}</span></strong>
      ${description && html`<span class="quiet">${description}</span>`}
    </label>
  `;
  return html`
    ${catalog && html`<p class="quiet">${prompt}</p>`}
    <${Alert} error=${error} />
    <div class="agent-choices" role="radiogroup" aria-label="Agent">${agents.map(choice)}</div>
    ${!me.content && html`<p class="warning">${NO_CONTENT}</p>`}
    <${Outbox} chat=${NEW_CHAT} />
    ${agent && html`<${Composer} chat=${NEW_CHAT} placeholder="Message ${agent}" onSend=${start} />`}
  `;
}

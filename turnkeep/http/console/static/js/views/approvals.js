import { useRequests } from "../requests.js";
import { Alert, Button, Icon, html } from "../view.js";
import { PageHeader } from "./page-header.js";
import { Request } from "./request.js";

export function Approvals() {
  const { cards, isEmpty, hasMore, error, clearSettled } = useRequests();
  const clear = () => (document.querySelector("main").focus(), clearSettled());
  return html`
    <${PageHeader} title="Approvals" subtitle="What agents are waiting for, oldest first">
      ${clearSettled && html`<${Button} icon="check" label="Clear decided" onClick=${clear} />`}
    <//>
    <div class="scrolls">
      <div class="column stack">
        ${cards?.map((card) => html`<${Request} key=${card.id} ...${card} linksToChat />`)}
        ${hasMore && html`<p class="quiet">More are waiting. They show as these are decided.</p>`}
        ${isEmpty && !error && html`<${NothingWaits} />`}
      </div>
    </div>
    ${error && html`<div class="column dock"><${Alert} error=${error}>The requests could not be loaded.<//></div>`}
  `;
}

const NothingWaits = () => html`
  <div class="empty">
    <${Icon} name="shield-check" />
    <h2>Nothing is waiting</h2>
    <p class="quiet">Tool calls that need approval, and agents' questions, show up here.</p>
  </div>
`;

import { Alert, Icon, html } from "../view.js";
import { PageHeader } from "./page-header.js";
import { Request, useDetails } from "./request.js";

export function Approvals({ open }) {
  const { rows, error } = useDetails(open);
  return html`
    <${PageHeader} title="Approvals" subtitle="What agents are waiting for, oldest first" />
    ${
      open?.rows.length === 0
        ? html`<div class="centered">
          <div class="empty">
            <${Icon} name="shield-check" />
            <h2>Nothing is waiting</h2>
            <p class="quiet">Tool calls that need approval, and agents' questions, show up here.</p>
          </div>
        </div>`
        : html`<div class="scrolls">
          <div class="column stack">
            <${Alert} error=${error} />
            ${rows?.map((request) => html`<${Request} key=${request.id} request=${request} linksToChat />`)}
            ${open?.hasMore && html`<p class="quiet">More are waiting. They show as these are decided.</p>`}
          </div>
        </div>`
    }
  `;
}

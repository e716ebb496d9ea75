import { signal } from "../signal.js";
import { IconButton, html } from "../view.js";

/** On a phone the sidebar is a drawer. */
export const isDrawerOpen = signal(false);
matchMedia("(max-width: 760px)").addEventListener("change", () => isDrawerOpen.set(false));

export const PageHeader = ({ title, subtitle, children }) => html`
  <header class="page-header">
    <${IconButton}
      icon="menu"
      label="Show the list of chats"
      class="icon-button drawer-only"
      onClick=${() => isDrawerOpen.set(true)}
    />
    <div class="heading">
      <h1 class="line"><bdi>${title}</bdi></h1>
      ${subtitle && html`<p class="line quiet">${subtitle}</p>`}
    </div>
    ${children}
  </header>
`;

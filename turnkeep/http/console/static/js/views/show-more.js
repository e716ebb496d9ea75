import { html, useState } from "../view.js";

/** Ends a list. Once pressed it stays, also after the last page, so that it keeps the focus. */
export function ShowMore({ hasMore, onMore }) {
  const [wasUsed, setUsed] = useState(false);
  const press = () => hasMore && (setUsed(true), onMore());
  const label = hasMore ? "Show more" : "That is all";
  if (!hasMore && !wasUsed) return null;
  return html`<button class="more" aria-disabled=${!hasMore} onClick=${press}>${label}</button>`;
}

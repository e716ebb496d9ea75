import { focusNeighbour } from "../focus.js";
import { Icon, IconButton, html, useLayoutEffect, useRef, useState } from "../view.js";
import { attempt } from "./toasts.js";

/** `items` are {icon, label, run}. False ones are left out. */
export function Menu({ label, items, opens = "down" }) {
  const [isOpen, setOpen] = useState(false);
  const element = useRef();
  useLayoutEffect(() => {
    if (!isOpen) return;
    element.current.querySelector("[role=menuitem]").focus();
    const closeOutside = (event) => element.current.contains(event.target) || setOpen(false);
    const listening = new AbortController();
    for (const type of ["pointerdown", "focusin"])
      document.addEventListener(type, closeOutside, { signal: listening.signal });
    return () => listening.abort();
  }, [isOpen]);

  function close() {
    setOpen(false);
    element.current.querySelector("button").focus();
  }
  function onKeyDown(event) {
    if (event.key !== "Escape") return focusNeighbour(event, "[role=menuitem]");
    event.stopPropagation();
    close();
  }
  const item = ({ icon, label, run }) => html`
    <button role="menuitem" key=${label} onClick=${() => (close(), attempt(run))}>
      <${Icon} name=${icon} />${label}
    </button>
  `;
  return html`
    <div class="menu-anchor" ref=${element}>
      <${IconButton}
        icon="ellipsis"
        label=${label}
        aria-haspopup="menu"
        aria-expanded=${isOpen}
        onClick=${() => setOpen(!isOpen)}
      />
      ${
        isOpen &&
        html`<div class="menu ${opens}" role="menu" onKeyDown=${onKeyDown}>${items.filter(Boolean).map(item)}</div>`
      }
    </div>
  `;
}

// The view library. Whatever goes into a template is text, never HTML.
import htm from "../vendor/htm.js";
import icons from "../vendor/lucide.js";
import { h } from "../vendor/preact.js";
import { useLayoutEffect, useRef } from "../vendor/preact-hooks.js";

export { createPortal, render } from "../vendor/preact.js";
export { useEffect, useLayoutEffect, useMemo, useRef, useState } from "../vendor/preact-hooks.js";
export const html = htm.bind(h);

/** Gives a function that tells whether the view is still on the page. */
export function useIsShown() {
  const isShown = useRef(true);
  useLayoutEffect(() => () => (isShown.current = false), []);
  return () => isShown.current;
}

export const Icon = ({ name }) => html`
  <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
    ${icons[name].map(([tag, attributes]) => h(tag, attributes))}
  </svg>
`;

export const IconButton = ({ icon, label, ...rest }) => html`
  <button type="button" class="icon-button" aria-label=${label} title=${label} ...${rest}>
    <${Icon} name=${icon} />
  </button>
`;

export const Button = ({ icon, label, ...rest }) => html`
  <button type="button" class="plain" aria-label=${label} ...${rest}>
    <${Icon} name=${icon} /><span>${label}</span>
  </button>
`;

export const Mark = ({ icon, label }) => html`
  <span class="mark" role="img" aria-label=${label} title=${label}><${Icon} name=${icon} /></span>
`;

export const Avatar = ({ name }) => html`<span class="avatar" aria-hidden="true">${[...name][0]}</span>`;

/** The children say what failed, and the error why. */
export const Alert = ({ error, children }) =>
  error && html`<p class="alert" role="alert">${children}${children && " "}${error.message}</p>`;

export const Note = ({ icon, children }) => html`<p class="note"><${Icon} name=${icon} /><span>${children}</span></p>`;

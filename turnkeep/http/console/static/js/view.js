// The view library. Whatever goes into a template is text, never HTML.
import htm from "../vendor/htm.js";
import icons from "../vendor/lucide.js";
import { h } from "../vendor/preact.js";

export { render } from "../vendor/preact.js";
export { useEffect, useLayoutEffect, useRef, useState } from "../vendor/preact-hooks.js";
export const html = htm.bind(h);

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

export const Alert = ({ error }) => error && html`<p class="alert" role="alert">${error.message}</p>`;

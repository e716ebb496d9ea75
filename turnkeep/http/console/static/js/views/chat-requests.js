// The requests of one chat or turn, from when it first waits.
import { useRequests } from "../requests.js";
import { Alert, html, useRef } from "../view.js";
import { Request } from "./request.js";

export function ChatRequests({ chat, turn, isWaiting }) {
  const hasWaited = useRef(false);
  hasWaited.current ||= isWaiting;
  return hasWaited.current && html`<${Cards} chat=${chat} turn=${turn} />`;
}

function Cards({ chat, turn }) {
  const { cards, error } = useRequests({ chat, turn });
  return html`
    ${cards?.map((card) => html`<${Request} key=${card.id} ...${card} />`)}
    <${Alert} error=${error}>What this chat waits for could not be loaded.<//>
  `;
}

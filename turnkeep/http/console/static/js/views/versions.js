// Other answers and other messages in a turn's place.
import { useTurnIds } from "../action.js";
import { change, newTurnId, path, send } from "../api.js";
import { IconButton, html, useLayoutEffect, useMemo, useRef } from "../view.js";
import { FormDialog } from "./dialog.js";
import { attempt } from "./toasts.js";

/** A switch replaces the turn, arrows and all. This is the arrow that gets the focus back. */
let pressed = null;

export function VersionArrows({ turn, maySwitch }) {
  const { versions } = turn;
  const shown = versions.indexOf(turn.id);
  const element = useRef();
  // A second press counts from where the first is going, and is sent after it.
  const going = useRef({ to: shown, line: Promise.resolve() }).current;
  useLayoutEffect(() => {
    if (pressed?.among !== versions[0] || document.activeElement !== document.body) return;
    element.current.querySelector(`[aria-label="${pressed.label}"]`).focus();
    if (pressed.turn === turn.id) pressed = null;
  }, []);
  function arrow(icon, label, step) {
    function press() {
      if (!maySwitch || !versions[going.to + step]) return;
      const body = { turn: versions[(going.to += step)] };
      pressed = { ...body, among: versions[0], label };
      const switching = going.line.then(() => change("POST", path`chats/${turn.chat_id}/switch`, body));
      going.line = switching.catch(() => (going.to = shown));
      attempt(() => switching);
    }
    const isOff = !maySwitch || !versions[shown + step];
    return html`<${IconButton} icon=${icon} label=${label} data-repeats aria-disabled=${isOff} onClick=${press} />`;
  }
  return html`
    <span class="versions" role="group" aria-label="Versions" ref=${element}>
      ${arrow("chevron-left", "Previous version", -1)}${shown + 1} / ${versions.length}
      ${arrow("chevron-right", "Next version", 1)}
    </span>
  `;
}

export function Regenerate({ turn }) {
  const id = useMemo(newTurnId, [turn.versions.length]);
  const regenerate = () => attempt(() => send(path`chats/${turn.chat_id}/regenerate`, { turn: turn.id }, id));
  return html`<${IconButton} icon="refresh-cw" label="Regenerate" onClick=${regenerate} />`;
}

export function Edit({ turn, text, hasFiles, onClose }) {
  const idFor = useTurnIds();
  const edit = ({ message }) => send(path`chats/${turn.chat_id}/edit`, { turn: turn.id, message }, idFor(message));
  return html`
    <${FormDialog} title="Edit your message" action="Send" onSubmit=${edit} onClose=${onClose}>
      <label>
        New message
        <textarea name="message" rows="5" dir="auto" defaultValue=${text} required=${!hasFiles} autofocus />
      </label>
      <p class="quiet small">
        It is answered as a new version${hasFiles && ", with the same files"}. The old one and what followed it are
        kept, and what their tools did is not undone.
      </p>
    <//>
  `;
}

// What people think of one answer.
import { change, path } from "../api.js";
import { Icon, IconButton, html, useRef, useState } from "../view.js";
import { FormDialog, useDialog } from "./dialog.js";
import { attempt } from "./toasts.js";

const THUMBS = { up: "Good answer", down: "Bad answer" };

/** A rating changes none of the chat's facts, so the chat is not read again: what was saved is kept here. */
export function Rate({ turn }) {
  const [saved, setSaved] = useState();
  const [dialog, line] = [useDialog(), useRef(Promise.resolve())];
  const { rating = null, comment = null } = saved ?? turn.ratings.find((each) => each.yours) ?? {};
  function rate(given) {
    const saving = line.current.then(() => change("PUT", path`chats/${turn.chat_id}/turns/${turn.id}/rating`, given));
    line.current = saving.catch(() => {});
    return saving.then(() => setSaved(given));
  }
  function thumb([kind, label]) {
    const isOn = kind === rating;
    const press = () => attempt(() => rate(isOn ? { rating: null } : { rating: kind, comment }));
    return html`<${IconButton} icon="thumbs-${kind}" label=${label} aria-pressed=${isOn} onClick=${press} />`;
  }
  const label = comment ? "Change your comment" : "Add a comment";
  return html`
    ${Object.entries(THUMBS).map(thumb)}
    ${rating && html`<${IconButton} icon="message-square" label=${label} onClick=${() => dialog.open(Comment)} />`}
    ${dialog.render({ comment, onSave: (typed) => rate({ rating, comment: typed.comment.trim() || null }) })}
  `;
}

const Comment = ({ comment, onSave, onClose }) => html`
  <${FormDialog} title="Comment on this answer" action="Save" onSubmit=${onSave} onClose=${onClose}>
    <label>Comment<textarea name="comment" rows="4" dir="auto" defaultValue=${comment} autofocus /></label>
    <p class="quiet small">An operator who may read this chat can see it. Your name is not shown with it.</p>
  <//>
`;

/** Only operators and admins are given any. */
export function OthersRatings({ turn }) {
  const others = turn.ratings.filter((each) => !each.yours);
  const item = ({ rating, comment }) => html`
    <li><${Icon} name="thumbs-${rating}" /><p class="plain-text"><strong>${THUMBS[rating]}.</strong> ${comment}</p></li>
  `;
  return others.length > 0 && html`<ul class="ratings" aria-label="Other people's ratings">${others.map(item)}</ul>`;
}

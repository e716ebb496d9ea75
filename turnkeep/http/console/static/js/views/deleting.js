// Erasing a chat, or one of its turns, for good.
import { change, get, path } from "../api.js";
import { saying } from "../problem.js";
import { go, route } from "../route.js";
import { forgetChat } from "../unsent.js";
import { html } from "../view.js";
import { FormDialog } from "./dialog.js";
import { toast } from "./toasts.js";

const HELD = { on_hold: "This chat is under a legal hold, so nothing of it can be deleted now." };

function leave(chat) {
  forgetChat(chat);
  if (route.get().chat === chat) go({});
  toast("The chat is deleted.");
}

const Confirm = ({ children, ...rest }) => html`
  <${FormDialog} action="Delete" isDangerous ...${rest}>
    <p>${children}</p>
    <p><strong>This cannot be undone.</strong></p>
  <//>
`;

export function DeleteChat({ facts: { id }, onClose }) {
  const erase = () => change("DELETE", path`chats/${id}`).then(() => leave(id), saying(HELD));
  return html`
    <${Confirm} title="Delete this chat?" onSubmit=${erase} onClose=${onClose}>
      Its messages, answers and files are erased for everyone who has access, and so is what forks copied from it.
    <//>
  `;
}

/** A chat goes with its last turn. */
export function DeleteTurn({ turn, reread, onClose }) {
  const chat = turn.chat_id;
  async function erase() {
    await change("POST", path`chats/${chat}/turns/${turn.id}/delete`).catch(saying(HELD));
    const { code } = await get(path`chats/${chat}/facts`).catch((error) => error);
    if (code === "not_found") return leave(chat);
    reread();
    toast("The turn is deleted.");
  }
  return html`
    <${Confirm} title="Delete this turn?" onSubmit=${erase} onClose=${onClose}>
      The message and its answer are erased, with their files, other answers to the same message, and copies in forks.
      Later turns stay. If this turn changed what the agent remembers, that goes back to how it was before.
    <//>
  `;
}

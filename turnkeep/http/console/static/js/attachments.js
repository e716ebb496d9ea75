// Files that the viewer has chosen, and that wait beside a draft.
import { viewer } from "./session.js";
import { signal } from "./signal.js";
import { toastError } from "./views/toasts.js";

const MOST_FILES = 20;
const MOST_MIB = 50;

/** Each chat's, as the browser's `File` objects. */
export const attachments = signal(new Map());
viewer.follow(() => attachments.set(new Map()));

export const attachedTo = (chat) => attachments.get().get(chat) ?? [];
export const setAttached = (chat, files) => attachments.set(new Map(attachments.get()).set(chat, files));

function objection(file, others) {
  if (file.size === 0) return `${file.name} is empty, and was not attached.`;
  if (file.size > MOST_MIB * 2 ** 20) return `${file.name} is over ${MOST_MIB} MiB, and was not attached.`;
  if (others.length >= MOST_FILES) return `A message takes ${MOST_FILES} files. The rest were not attached.`;
}

export function attach(chat, files) {
  for (const file of files) {
    const why = objection(file, attachedTo(chat));
    if (why) toastError(why);
    else setAttached(chat, [...attachedTo(chat), file]);
  }
}

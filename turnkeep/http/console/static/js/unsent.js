// The viewer's words that the server does not have yet. They are in memory alone, and go when someone else signs in.
import { newTurnId, path, send } from "./api.js";
import { attachedTo, setAttached } from "./attachments.js";
import { upload } from "./files.js";
import { saying } from "./problem.js";
import { go, route } from "./route.js";
import { viewer } from "./session.js";
import { signal } from "./signal.js";
import { toastError } from "./views/toasts.js";

/** Stands for a chat's ID on the page where one is started. */
export const NEW_CHAT = "new";

/** What is typed in each chat's box. */
export const drafts = signal(new Map());
/** Messages {id, chat, body, files, state, error}. One is "sending", "failed", or "sent" until its turn shows. */
export const outbox = signal([]);

viewer.follow(() => (drafts.set(new Map()), outbox.set([])));

export const setDraft = (chat, text) => drafts.set(new Map(drafts.get()).set(chat, text));
export const discard = (isUnwanted) => outbox.set(outbox.get().filter((message) => !isUnwanted(message)));
export const useOutbox = (chat) => outbox.use().filter((message) => message.chat === chat);

export function forgetChat(chat) {
  setDraft(chat, "");
  setAttached(chat, []);
  discard((message) => message.chat === chat);
}

const isWanted = (id) => outbox.get().some((message) => message.id === id);
const update = (id, fields) => outbox.set(outbox.get().map((each) => (each.id === id ? { ...each, ...fields } : each)));
const isOpen = (chat) => (route.get().chat ?? route.get().page ?? NEW_CHAT) === chat;
const discardSentElsewhere = () => discard((message) => message.state === "sent" && !isOpen(message.chat));
const lines = new Map();

route.follow(discardSentElsewhere);

export function post(chat, body, files) {
  const message = { id: newTurnId(), chat, body, files, uploads: [] };
  outbox.set([...outbox.get(), message]);
  deliver(message);
}

/** A chat's messages go one at a time, so that they keep their order. */
export function deliver(message) {
  update(message.id, { state: "sending", error: null });
  const before = lines.get(message.chat) ?? Promise.resolve();
  const sending = before.then(() => isWanted(message.id) && transmit(message));
  lines.set(message.chat, sending);
}

async function transmit({ id, chat, body: words, files, uploads }) {
  const place = chat === NEW_CHAT ? {} : { chat };
  try {
    for (const file of files.slice(uploads.length)) uploads.push((await upload(file)).id);
    if (!isWanted(id)) return;
    const body = { ...words, files: uploads };
    await (place.chat ? reply(id, chat, body) : start(id, body));
    update(id, { state: "sent" });
    discardSentElsewhere();
  } catch (error) {
    if (error.isRefusal) uploads.length = 0; // they may have lapsed
    update(id, { state: "failed", error });
    if (isWanted(id) && !isOpen(chat)) toastError("A message was not sent.", { label: "Show", run: () => go(place) });
  }
}

/** A message that answers the agent's question makes no turn, so there is none for it to wait for. */
async function reply(id, chat, body) {
  const turn = await send(path`chats/${chat}/turns`, { ...body, if_busy: "queue" }, id);
  if (turn.id !== id) discard((message) => message.id === id);
}

/** What has been typed or attached since goes along into the new chat. */
async function start(id, body) {
  const gone = saying({ not_found: `The agent ${body.agent} is no longer offered.` });
  const { chat_id: chat } = await send("chats", body, id).catch(gone);
  update(id, { chat });
  if (!isWanted(id) || !isOpen(NEW_CHAT)) return;
  setDraft(chat, drafts.get().get(NEW_CHAT) ?? "");
  setDraft(NEW_CHAT, "");
  setAttached(chat, attachedTo(NEW_CHAT));
  setAttached(NEW_CHAT, []);
  go({ chat });
}

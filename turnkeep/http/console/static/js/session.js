// Signing in and out. The token lives in an HttpOnly cookie; browser storage holds only the key to that cookie.
import { jsonOf, receive } from "./connection.js";
import { saying } from "./problem.js";
import { signal } from "./signal.js";

const NAME = "turnkeep.key";
const REFUSED = "That token is unknown, revoked or expired. Check that you pasted all of it, or ask for a new one.";

/** {key} opens this tab's cookie. Otherwise {hasEnded}, or {} if nobody was signed in. */
export const session = signal({});
/** Who was last signed in to this tab. */
export const viewer = signal(null);

const nameOf = (me) => JSON.stringify([me.tenant, me.name]);

export function recognize(me) {
  if (nameOf(me) !== viewer.get()) viewer.set(nameOf(me));
  return me;
}

function adopt(key) {
  if (key) sessionStorage.setItem(NAME, key);
  session.set({ key });
}

/** A tab stays the person it was. A new or signed-out tab is whoever signed in last. */
export function resume() {
  adopt(sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME));
  addEventListener("storage", ({ key, newValue }) => key === NAME && newValue && !session.get().key && adopt(newValue));
}

/** The server no longer takes this key. The same person may have signed in again already, in another tab. */
export async function endSession(key) {
  if (!key || key !== session.get().key) return;
  sessionStorage.removeItem(NAME);
  session.set({ hasEnded: true });
  const newest = localStorage.getItem(NAME);
  if (!newest || newest === key) return;
  const asking = receive("v1/me", { method: "GET", headers: { "Turnkeep-Console-Key": newest } });
  const name = await jsonOf(asking).then(nameOf, () => {});
  if (name === viewer.get() && !session.get().key) adopt(newest);
}

export async function signIn(token) {
  const secret = token.trim().replace(/^.*#token=|^bearer\s+/i, "");
  const headers = { Authorization: `Bearer ${encodeURIComponent(secret)}` };
  const words = secret.includes(".") ? {} : { unauthenticated: REFUSED }; // of a JWT, the server says what is wrong
  const { key } = await jsonOf(receive("session", { method: "POST", headers })).catch(saying(words));
  localStorage.setItem(NAME, key);
  adopt(key);
}

export async function signOut() {
  await jsonOf(receive("session", { method: "DELETE" }));
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(NAME);
  location.replace(location.pathname);
}

// Signing in and out. The token lives in an HttpOnly cookie; browser storage holds only the key to that cookie.
import { consoleKey, request } from "./api.js";

const NAME = "turnkeep.key";

/** A tab stays the person it was. A new tab is whoever signed in last. */
export function resume() {
  const key = sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME);
  if (key) sessionStorage.setItem(NAME, key);
  consoleKey.set(key);
}

export async function signIn(token) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(token.trim().replace(/^.*#token=|^bearer\s+/i, ""))}` };
  const { key } = await (await request("session", { method: "POST", headers })).json();
  for (const storage of [sessionStorage, localStorage]) storage.setItem(NAME, key);
  consoleKey.set(key);
}

export async function signOut() {
  await request("session", { method: "DELETE" });
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(NAME);
  location.replace(location.pathname);
}

import { setTimeout as sleep } from "node:timers/promises";

export const host = process.argv[2];
export const scenarios = [];
export const scenario = (name, run) => scenarios.push({ name, run });
export const unique = () => crypto.randomUUID();
export const PICTURE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

export const signedIn = (person) => ({ "X-Person": person });
export const open = (gate) => fetch(`${host}/open/${gate}`);
/** The model's requests whose newest message has this word, each as [role, text] pairs. */
export const asked = async (word) => (await fetch(`${host}/asked/${word}`)).json();

export async function call(person, method, path, body) {
  const headers = { ...signedIn(person), "Content-Type": "application/json" };
  return fetch(`${host}/chat/v1${path}`, { method, headers, body: body && JSON.stringify(body) });
}

export async function until(check) {
  for (let found; ; await sleep(20)) if ((found = await check())) return found;
}

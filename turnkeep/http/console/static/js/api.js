// Calls to the API, as whoever is signed in.
import { jsonOf, receive } from "./connection.js";
import { endSession, session } from "./session.js";
import { signal } from "./signal.js";

/** Counts what this tab has changed, so that views look again at once. */
export const changes = signal(0);

/** A path with every part escaped: path`chats/${id}`. */
export const path = (strings, ...parts) => String.raw(strings, ...parts.map(encodeURIComponent));

/** `access` is what the viewer offers for reading a chat: a link's secret, a reason, or nothing. */
export async function* call(method, resource, { query = {}, body, access = {}, headers = {}, signal } = {}) {
  const given = (object) => Object.entries(object).filter(([, value]) => value != null);
  const each = ([name, values]) => [values].flat().map((value) => [name, value]);
  const search = new URLSearchParams(given(query).flatMap(each)).toString();
  const encoded = (text) => (text ? encodeURIComponent(text.toWellFormed()) : null);
  const { key } = session.get();
  const isJson = body && !(body instanceof Blob);
  try {
    yield* receive(`v1/${resource}${search && "?"}${search}`, {
      method,
      signal,
      body: isJson ? JSON.stringify(body) : body,
      headers: given({
        "Content-Type": isJson ? "application/json" : null,
        "Turnkeep-Console-Key": key,
        "Turnkeep-Reason": encoded(access.reason),
        "Turnkeep-Link": encoded(access.link),
        ...headers,
      }),
    });
  } catch (error) {
    if (error.status === 401) {
      error.message = "Your sign-in had ended.";
      endSession(key);
    }
    throw error;
  }
}

export const get = (resource, options) => jsonOf(call("GET", resource, options));

/** Follow the cursor until there are `count` rows, or no more. What must stay out of addresses goes in a `body`. */
export async function getRows(resource, { count = Infinity, query, body, ...options } = {}) {
  const rows = [];
  let cursor = null;
  do {
    const limit = Math.min(200, count - rows.length);
    const page = await (body
      ? jsonOf(call("POST", resource, { ...options, body: { ...body, limit, cursor } }))
      : get(resource, { ...options, query: { ...query, limit, cursor } }));
    rows.push(...page.rows);
    cursor = page.cursor;
  } while (cursor && rows.length < count);
  return { rows, hasMore: cursor !== null };
}

export const change = (method, resource, body, headers) =>
  jsonOf(call(method, resource, { body, headers })).finally(() => changes.set(changes.get() + 1));

export const mark = (chat, kind) => change("POST", path`chats/${chat}/marks`, { mark: kind });

/** A turn's ID belongs to one act of the viewer's, so that trying that act again cannot run it twice. */
export const newTurnId = () =>
  [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

export const send = (resource, body, turnId) => change("POST", resource, body, { "Idempotency-Key": turnId });

// Calls to the server.
import { signal } from "./signal.js";

export class Problem extends Error {
  constructor({ status, code, detail }) {
    super(detail);
    Object.assign(this, { status, code });
  }

  /** Asking again will not help. */
  get isRefusal() {
    return this.status >= 400 && this.status < 500;
  }
}

/** Opens this tab's cookie. Null when nobody is signed in. */
export const consoleKey = signal(null);
export const isReachable = signal(true);
/** Counts what this tab has changed, so that views look again at once. */
export const changes = signal(0);

export const unreachable = () =>
  new Problem({ status: 0, code: "unavailable", detail: "The server cannot be reached. Try again." });

/** A path with every part escaped: path`chats/${id}`. */
export const path = (strings, ...parts) => String.raw(strings, ...parts.map(encodeURIComponent));

export async function request(url, options) {
  const response = await fetch(url, options).catch((error) => {
    if (error.name === "AbortError") throw error;
    isReachable.set(false);
    throw unreachable();
  });
  isReachable.set(true);
  if (response.ok) return response;
  throw await response.json().then((problem) => new Problem(problem), unreachable);
}

/** `access` is what the viewer offers for reading a chat: a link's secret, a reason, or nothing. */
export async function call(method, resource, { query = {}, body, access = {}, headers = {}, signal } = {}) {
  const given = (object) => Object.entries(object).filter(([, value]) => value != null);
  const search = new URLSearchParams(given(query)).toString();
  const encoded = (text) => (text ? encodeURIComponent(text.toWellFormed()) : null);
  const key = consoleKey.get();
  try {
    return await request(`v1/${resource}${search && "?"}${search}`, {
      method,
      signal,
      body: body && JSON.stringify(body),
      headers: given({
        "Content-Type": body && "application/json",
        "Turnkeep-Console-Key": key,
        "Turnkeep-Reason": encoded(access.reason),
        "Turnkeep-Link": encoded(access.link),
        ...headers,
      }),
    });
  } catch (error) {
    if (error.status === 401 && key === consoleKey.get()) consoleKey.set(null);
    throw error;
  }
}

export const get = async (resource, options) => (await call("GET", resource, options)).json();

/** Follow the cursor until there are `count` rows, or no more. */
export async function getRows(resource, { count = Infinity, query, ...options } = {}) {
  const rows = [];
  let cursor = null;
  do {
    const limit = Math.min(200, count - rows.length);
    const page = await get(resource, { ...options, query: { ...query, limit, cursor } });
    rows.push(...page.rows);
    cursor = page.cursor;
  } while (cursor && rows.length < count);
  return { rows, hasMore: cursor !== null };
}

export async function change(method, resource, body, headers) {
  try {
    const response = await call(method, resource, { body, headers });
    return response.status === 204 ? null : await response.json();
  } finally {
    changes.set(changes.get() + 1);
  }
}

let unanswered = null;

/** Send a turn. If no answer came, sending the same again uses the same key, so it cannot run twice. */
export async function send(resource, body) {
  const wanted = JSON.stringify([resource, body]);
  if (unanswered?.wanted !== wanted) {
    const bytes = [...crypto.getRandomValues(new Uint8Array(16))];
    unanswered = { wanted, key: bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("") };
  }
  const turn = await change("POST", resource, body, { "Idempotency-Key": unanswered.key });
  unanswered = null;
  return turn;
}

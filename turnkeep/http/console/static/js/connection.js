// One exchange with the server, given up if the line goes silent.
import { Problem, unreachable } from "./problem.js";
import { signal } from "./signal.js";

// A quiet stream sends a sign of life every 15 seconds, and a change may wait 30 for a worker.
const SILENT_SECONDS = { read: 20, change: 40 };

export const isReachable = signal(true);

/** The text of the reply, as it arrives. */
export async function* receive(url, { signal: unwanted, ...options } = {}) {
  const line = new AbortController();
  const seconds = SILENT_SECONDS[options.method === "GET" ? "read" : "change"];
  async function heard(next) {
    const timer = setTimeout(() => line.abort(), seconds * 1000);
    try {
      return await next;
    } catch {
      if (!unwanted?.aborted) isReachable.set(false);
      throw unreachable();
    } finally {
      clearTimeout(timer);
    }
  }
  const signal = AbortSignal.any([line.signal, unwanted].filter(Boolean));
  const response = await heard(fetch(url, { ...options, signal }));
  if (!response.ok) {
    const problem = await heard(response.json()); // a proxy's own error page is no JSON
    isReachable.set(true);
    throw new Problem({ ...problem, status: response.status });
  }
  isReachable.set(true);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let chunk; reader && !(chunk = await heard(reader.read())).done; ) yield chunk.value;
}

export const textOf = async (pieces) => (await Array.fromAsync(pieces)).join("");
export const jsonOf = async (pieces) => JSON.parse((await textOf(pieces)) || "null");

// One exchange with the server, given up if the line goes silent.
import { Problem, unreachable } from "./problem.js";
import { signal } from "./signal.js";

// A quiet stream sends a sign of life every 15 seconds, and a change may wait 30 for a worker.
const SILENT_SECONDS = { read: 20, change: 40 };
// A browser does not tell how an upload is going, so a file gets the time that it takes on a slow line.
const SLOWEST_BYTES_A_SECOND = 20_000;

export const isReachable = signal(true);

/** The bytes of the reply, as they arrive. */
export async function* receive(url, { signal: unwanted, ...options } = {}) {
  const line = new AbortController();
  const sending = (options.body?.size ?? 0) / SLOWEST_BYTES_A_SECOND;
  const seconds = SILENT_SECONDS[options.method === "GET" ? "read" : "change"] + sending;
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
  const reader = response.body?.getReader();
  for (let chunk; reader && !(chunk = await heard(reader.read())).done; ) yield chunk.value;
}

export const textOf = async (pieces) => new Blob(await Array.fromAsync(pieces)).text();
export const jsonOf = async (pieces) => JSON.parse((await textOf(pieces)) || "null");

/** Server-sent events. EventSource cannot send headers, so they are read by hand. */
export async function* eventsIn(pieces) {
  const decoder = new TextDecoder();
  let rest = "";
  for await (const piece of pieces) {
    const frames = (rest + decoder.decode(piece, { stream: true })).split("\n\n");
    rest = frames.pop();
    for (const frame of frames) {
      const data = frame.split("\n").find((line) => line.startsWith("data: "));
      if (!data) continue;
      const value = JSON.parse(data.slice("data: ".length));
      if (frame.startsWith("event: problem")) throw new Problem(value);
      yield value;
    }
  }
}

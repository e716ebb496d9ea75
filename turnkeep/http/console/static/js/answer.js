// An answer as it is written.
import { call, path } from "./api.js";
import { eventsIn } from "./connection.js";
import { isVisible, refresh } from "./live.js";
import { NOTHING, withPart } from "./parts.js";
import { useEffect, useRef, useState } from "./view.js";

const AT_FIRST = { ...NOTHING, tool: null, pause: null, delay: null, hasUsedTools: false, offset: 0 };

/** The server counts code points, and JavaScript counts UTF-16 units. */
function dropCodePoints(text, count) {
  let end = text.length;
  for (; count > 0 && end > 0; count--) end -= end > 1 && text.codePointAt(end - 2) > 0xffff ? 2 : 1;
  return text.slice(0, end);
}

function partOf({ type, part, nested, call_id, tool: name, arguments: given, result = "", failed }) {
  if (nested || !call_id) return part;
  return { type, call_id, name, ...(type === "tool_call" ? { arguments: given } : { result, failed }) };
}

export function withEvent(answer, event) {
  const { type, text = "", drop = 0, tool, seconds = 0, cause = null, offset = 0 } = event;
  const next = { ...answer, offset, pause: type === "retrying" ? seconds : null, delay: cause };
  if (type.startsWith("rewind")) next.pause = answer.pause; // no sign that the provider answers again
  if (type === "text") next.text += text;
  else if (type === "reasoning") next.reasoning += text;
  else if (type === "rewind") next.text = dropCodePoints(next.text, drop);
  else if (type === "rewind_reasoning") next.reasoning = dropCodePoints(next.reasoning, drop);
  else next.tool = type === "tool_call" ? tool : null;
  next.hasUsedTools ||= type === "tool_result";
  const part = partOf(event);
  return part ? withPart(next, part, next.text.length) : next;
}

/** Follows a turn that runs or waits, from where it left off if the connection breaks. */
export function useAnswer(turn, access) {
  const [answer, setAnswer] = useState(AT_FIRST);
  const latest = useRef(answer);
  // A browser allows six connections to a server, so tabs that are out of sight give theirs up.
  const isFollowed = isVisible.use() && ["running", "waiting"].includes(turn.state);

  async function follow(signal) {
    const headers = { "Last-Event-ID": latest.current.offset };
    const stream = call("GET", path`chats/${turn.chat_id}/turns/${turn.id}/stream`, { access, headers, signal });
    for await (const event of eventsIn(stream)) {
      setAnswer((latest.current = withEvent(latest.current, event)));
      if (["waiting", "resumed", "end"].includes(event.type)) refresh();
      if (event.type === "end") return true;
    }
    return false;
  }

  useEffect(() => {
    if (!isFollowed) return;
    const connection = new AbortController();
    const failed = (error) => void (error.isRefusal && refresh());
    (async () => {
      while (!connection.signal.aborted && !(await follow(connection.signal).catch(failed))) {
        await new Promise((resolve) => setTimeout(resolve, 1000));
      }
    })();
    return () => connection.abort();
  }, [isFollowed]);
  return answer;
}

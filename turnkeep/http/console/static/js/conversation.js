// One chat, kept current. Its facts are polled; its content, whose reads are audited, is read only when they change.
import { get, path } from "./api.js";
import { usePoll } from "./polling.js";
import { saying } from "./problem.js";
import { useRef, useState } from "./view.js";

const PAGE = 20;
const MISSING = { not_found: "There is no such chat. Check the address. It may have been erased, or have expired." };

export const hasEnded = (turn) => turn.ended_at !== null;

/** Gives {facts, page, error}, with no page unless the viewer may read it now. */
export function useConversation(id, access) {
  const [edits, setEdits] = useState(0);
  const [wantsOlder, setWantsOlder] = useState(null);
  const reading = useRef(null);

  /** Polls overlap when a change cuts one short: they share the read. */
  function read(version, query) {
    if (reading.current?.version !== version) {
      const page = get(path`chats/${id}`, { access, query });
      page.catch(() => (reading.current = null));
      reading.current = { version, page };
    }
    return reading.current.page;
  }

  async function load(last) {
    const facts = await get(path`chats/${id}/facts`, { access: { link: access.link } }).catch(saying(MISSING));
    if (!facts.can.includes("read") && !(access.reason && facts.can.includes("read_with_reason"))) {
      reading.current = null;
      return { facts };
    }
    const { turn_count, turns_gone, titled_at, state, queued, last_activity } = facts;
    const version = JSON.stringify([turn_count, turns_gone, titled_at, state, queued, last_activity, edits]);
    // Any of the older turns that were scrolled to may be among those gone.
    let page = turns_gone === last?.facts.turns_gone ? last.page : undefined;
    if (version !== last?.version) page = withNewest(page, await read(version, { limit: PAGE + queued }));
    if (page.cursor && page.cursor === wantsOlder) {
      const older = await read(page.cursor, { limit: PAGE, cursor: page.cursor });
      page = { ...page, turns: [...older.turns, ...page.turns], cursor: older.cursor };
    }
    return { facts, page, version };
  }

  const { value, error } = usePoll(load, 1.5, [access.reason, edits, wantsOlder]);
  return {
    ...value,
    error,
    loadOlder: () => setWantsOlder(value.page.cursor),
    /** For changes that leave the facts as they were. */
    reread: () => setEdits((count) => count + 1),
  };
}

/** Keep the older turns that were scrolled to, if they join up with the newest page. */
function withNewest(shown, newest) {
  const first = newest.turns[0]?.number;
  const older = shown?.turns.filter((turn) => turn.number < first) ?? [];
  if (!newest.cursor || older.at(-1)?.number !== first - 1 || !older.every(hasEnded)) return newest;
  return { ...newest, turns: [...older, ...newest.turns], cursor: shown.cursor };
}

// One chat, kept current. Its content, whose reads are audited, is read again only when its facts have changed.
import { get, path } from "./api.js";
import { useLive } from "./live.js";
import { saying } from "./problem.js";
import { useRef, useState } from "./view.js";

const PAGE = 20;
const SIGNS_OF_CHANGE = ["latest_turn", "turn_count", "turns_gone", "titled_at", "state", "queued", "last_activity"];
const MISSING = { not_found: "There is no such chat. Check the address. It may have been erased, or have expired." };

export const hasEnded = (turn) => turn.ended_at !== null;

/** Gives {facts, page, error}, with no page unless the viewer may read it now. */
export function useConversation(id, access) {
  const [edits, setEdits] = useState(0);
  const [wantsOlder, setWantsOlder] = useState(null);
  const reading = useRef(null);

  /** Looks overlap when a change cuts one short: they share the read. */
  function read(version, query) {
    if (reading.current?.version !== version) {
      const page = get(path`chats/${id}`, { access, query }).then(withRatings);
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
    const { turns_gone, queued } = facts;
    const version = JSON.stringify([edits, ...SIGNS_OF_CHANGE.map((name) => facts[name])]);
    // Any of the older turns that were scrolled to may be among those gone.
    let page = turns_gone === last?.facts.turns_gone ? last.page : undefined;
    if (version !== last?.version) page = withNewest(page, await read(version, { limit: PAGE + queued }));
    if (page.cursor && page.cursor === wantsOlder) {
      const older = await read(page.cursor, { limit: PAGE, cursor: page.cursor });
      page = { ...page, turns: [...older.turns, ...page.turns], cursor: older.cursor };
    }
    return { facts, page, version };
  }

  const { value, error } = useLive("chat", load, [access.reason, edits, wantsOlder]);
  return {
    ...value,
    error,
    loadOlder: () => setWantsOlder(value.page.cursor),
    /** For changes that leave the facts as they were. */
    reread: () => setEdits((count) => count + 1),
  };
}

function withRatings(page) {
  const ratings = Map.groupBy(page.ratings, (rating) => rating.turn_id);
  return { ...page, turns: page.turns.map((turn) => ({ ...turn, ratings: ratings.get(turn.id) ?? [] })) };
}

/** Keep the older turns that were scrolled to, if they join up with the newest page. */
function withNewest(shown, newest) {
  const parent = newest.turns[0]?.parent;
  const older = shown?.turns.filter((turn) => turn.number <= parent) ?? [];
  if (!newest.cursor || older.at(-1)?.number !== parent || !older.every(hasEnded)) return newest;
  return { ...newest, turns: [...older, ...newest.turns], cursor: shown.cursor };
}

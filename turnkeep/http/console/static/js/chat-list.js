// The viewer's list, kept current, and how it is grouped.
import { getRows } from "./api.js";
import { DAYS, dayOf } from "./format.js";
import { usePoll } from "./polling.js";
import { useState } from "./view.js";

const PAGE = 50;

export function useChatList(openId) {
  const [{ archived, count }, setWanted] = useState({ archived: false, count: PAGE });
  async function load() {
    const shown = await getRows("chats", { count, query: { archived } });
    // The open chat's marks come from its row, which may be on the other shelf.
    const isElsewhere = openId && !shown.rows.some((row) => row.id === openId);
    const other = isElsewhere ? await getRows("chats", { count: PAGE, query: { archived: !archived } }) : { rows: [] };
    return { ...shown, archived, known: [...shown.rows, ...other.rows] };
  }
  const { value, error } = usePoll(load, 3, [archived, count, openId]);
  return {
    ...(value?.archived === archived && value),
    archived,
    error,
    find: (id) => value?.known.find((row) => row.id === id),
    showArchive: (show) => setWanted({ archived: show, count: PAGE }),
    showMore: () => setWanted({ archived, count: count + PAGE }),
  };
}

/** Agents in the order of their newest chat, each with its days. */
export function grouped(rows) {
  const rest = rows.filter((row) => !row.pinned);
  const days = (its) => DAYS.map((day) => ({ day, rows: its.filter((row) => dayOf(row.last_activity) === day) }));
  return {
    pinned: rows.filter((row) => row.pinned),
    agents: [...Map.groupBy(rest, (row) => row.agent)].map(([agent, its]) => ({
      agent,
      days: days(its).filter((day) => day.rows.length),
    })),
  };
}

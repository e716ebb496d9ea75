// The viewer's list, kept current, and how it is grouped.
import { getRows } from "./api.js";
import { DAYS, dayOf } from "./format.js";
import { useLive } from "./live.js";
import { useState } from "./view.js";

const PAGE = 50;
const NEWEST_SHARES = 20;

export const SHELVES = [
  { name: "Chats", query: {}, empty: "No chats yet." },
  { name: "Shared", query: { shared: true }, empty: "Nothing is shared with you." },
  { name: "Archive", query: { archived: true }, empty: "Nothing is archived." },
  { name: "Removed", query: { removed: true }, empty: "Chats that you remove from your list wait here." },
];
const [MAIN, SHARED] = SHELVES;

/** When a chat last had news for the viewer: its activity, or its being shared with them. */
export const timeOf = (row) =>
  row.shared_at && new Date(row.shared_at) > new Date(row.last_activity) ? row.shared_at : row.last_activity;

const newestFirst = (one, other) => new Date(timeOf(other)) - new Date(timeOf(one));

/** The first page comes in `groups`. Later pages are `older`, so that they land where the viewer asked for them. */
async function load(shelf, count) {
  const [{ rows, hasMore }, shares] = await Promise.all([
    getRows("chats", { count, query: shelf.query }),
    shelf === MAIN ? getRows("chats", { count: NEWEST_SHARES, query: SHARED.query }) : { rows: [] },
  ]);
  const first = rows.slice(0, PAGE);
  const isAmong = (some) => (row) => some.some(({ id }) => id === row.id);
  const isRecent = (row) => first.length === PAGE && newestFirst(row, first.at(-1)) < 0;
  const arrivals = shares.rows.filter((row) => !row.archived && !isAmong(first)(row) && isRecent(row));
  const older = rows.slice(PAGE).filter((row) => !isAmong(arrivals)(row));
  return { shelf, groups: grouped([...first, ...arrivals].sort(newestFirst)), older, hasMore };
}

export function useChatList() {
  const [{ shelf, count }, setWanted] = useState({ shelf: MAIN, count: PAGE });
  const { value, error } = useLive("list", () => load(shelf, count), [shelf, count]);
  return {
    ...(value?.shelf === shelf && value),
    shelf,
    error,
    show: (wanted) => setWanted({ shelf: wanted, count: PAGE }),
    showMore: () => setWanted({ shelf, count: count + PAGE }),
  };
}

/** Pinned chats, then agents in the order of their newest chat, each with its days. */
function grouped(rows) {
  const pinned = rows.filter((row) => row.pinned);
  const days = (its) => DAYS.map((day) => ({ day, rows: its.filter((row) => dayOf(timeOf(row)) === day) }));
  const agents = Map.groupBy(
    rows.filter((row) => !row.pinned),
    (row) => row.agent,
  );
  return {
    pinned,
    agents: [...agents].map(([agent, its]) => ({ agent, days: days(its).filter((day) => day.rows.length) })),
  };
}

// What turns wait for, kept current. A request that has been shown stays in its place, with its outcome.
import { getRows } from "./api.js";
import { useLive } from "./live.js";
import { useState } from "./view.js";

const MOST_OPEN = 200;
const IDS_PER_CALL = 50;

export const getOpen = (chat) => getRows("requests", { count: MOST_OPEN, query: { chat, details: false } });

const isOwnQuestion = (request) => request?.may_decide && request.to === "sender" && request.kind === "question";

async function getEach(requests, details) {
  const found = new Map();
  for (let at = 0; at < requests.length; at += IDS_PER_CALL) {
    const id = requests.slice(at, at + IDS_PER_CALL).map((request) => request.id);
    for (const row of (await getRows("requests", { query: { id, details } })).rows) found.set(row.id, row);
  }
  return found;
}

/** Gives {cards, hasMore, error}. A card is {id, facts, details}; one that is erased or has expired has no facts. */
export function useRequests({ chat, turn } = {}) {
  const [cleared, setCleared] = useState([]);
  const [reads] = useState(new Map());
  const isWanted = (card) => !cleared.includes(card.id);

  /** Seeing details is an audited read, so each request's are read once, also when looks overlap. */
  function readDetails(requests) {
    const unread = requests.filter(({ id }) => !reads.has(id));
    const reading = getEach(unread, true);
    for (const { id } of unread) reads.set(id, reading);
    reading.catch(() => unread.forEach(({ id }) => reads.delete(id)));
  }

  async function load(last) {
    const { rows, hasMore } = await getOpen(chat);
    const open = new Map(rows.filter((row) => !turn || row.turn_id === turn).map((row) => [row.id, row]));
    const shown = last?.cards.filter(isWanted) ?? [];
    const settled = shown.filter(({ id }) => !open.has(id));
    const facts = new Map([...open, ...(await getEach(settled, false))]);
    for (const id of reads.keys()) if (!facts.get(id)?.may_decide) reads.delete(id);
    // The viewer's own question is read once more when it is answered, since a message may have done that.
    const answered = settled.filter((card) => card.facts?.state === "open" && isOwnQuestion(facts.get(card.id)));
    for (const { id } of answered) reads.delete(id);
    readDetails([...answered, ...[...open.values()].filter((request) => request.may_decide)]);
    const ids = new Set([...shown.map(({ id }) => id), ...open.keys()]);
    const card = async (id) => ({ id, facts: facts.get(id), details: (await reads.get(id))?.get(id) });
    return { cards: await Promise.all([...ids].map(card)), hasMore };
  }

  // The stream tells of open requests, and of what a chat loses.
  const hasSettled = ({ cards }) => !chat && cards.some(({ facts }) => facts && facts.state !== "open");
  const { value, error } = useLive(chat ? "chat" : "requests", load, [], hasSettled);
  const cards = value?.cards.filter(isWanted);
  const settled = cards?.filter((card) => card.facts?.state !== "open") ?? [];
  const clearSettled = settled.length > 0 && (() => setCleared([...cleared, ...settled.map(({ id }) => id)]));
  return { cards, isEmpty: cards?.length === settled.length, hasMore: value?.hasMore, error, clearSettled };
}

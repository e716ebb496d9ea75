// Keeps views current while their tab is in sight. One stream says what has changed, and the views of that look again.
import { call, changes } from "./api.js";
import { eventsIn } from "./connection.js";
import { signal } from "./signal.js";
import { useEffect, useRef, useState } from "./view.js";

const RETRY_MS = 3000;
const MINUTE_MS = 60_000;

export const isVisible = signal(!document.hidden);
document.addEventListener("visibilitychange", () => isVisible.set(!document.hidden));

/** The subjects that changed last. "me" stands for all of them, since access decides what each one shows. */
const changed = signal([]);

/** Ask every view to look again now. */
export const refresh = () => changes.set(changes.get() + 1);

/** Follow the stream. It opens by saying that all has changed, so nothing is missed while it is closed. */
export function useChanges({ chat, link, page }) {
  const [visible, requests] = [isVisible.use(), !chat && page === "approvals"];
  useEffect(() => {
    if (!visible) return;
    const connection = new AbortController();
    const { signal } = connection;
    let timer;
    async function follow() {
      try {
        const stream = call("GET", "changes", { query: { chat, requests }, access: { link }, signal });
        for await (const event of eventsIn(stream)) changed.set(event.changed);
      } catch {
        if (!signal.aborted) changed.set(["me"]); // each view finds out, and says, what is wrong
      }
      if (!signal.aborted) timer = setTimeout(follow, RETRY_MS);
    }
    follow();
    return () => (connection.abort(), clearTimeout(timer));
  }, [chat, link, requests, visible]);
  useEffect(() => (visible ? atEachMidnight(() => changed.set(["me"])) : undefined), [visible]);
}

/** Times are shown by their day. Tabs spread over a minute, so that they do not all read at once. */
function atEachMidnight(act) {
  let timer;
  (function wait() {
    const left = new Date().setHours(24, 0, 0, 0) - Date.now();
    timer = setTimeout(() => (act(), wait()), left + Math.random() * MINUTE_MS);
  })();
  return () => clearTimeout(timer);
}

/**
 * Call `load(lastValue)` now, and whenever `subject` changes or this tab changes anything. Gives {value, error}.
 * A refusal drops the value, since the viewer may no longer see it. A failure keeps it, and is tried again.
 * A value that `isUnwatched` holds something that the stream does not tell of, and is loaded again each minute.
 */
export function useLive(subject, load, inputs = [], isUnwatched = () => false) {
  const [result, setResult] = useState({});
  const last = useRef(result);
  useEffect(() => {
    let [isCurrent, isLooking, isStale, timer] = [true, false, false];
    async function look() {
      if ((isStale = isLooking)) return; // to start over at each change might never end
      isLooking = true;
      clearTimeout(timer);
      const next = await load(last.current.value).then(
        (value) => ({ value }),
        (error) => ({ error, value: error.isRefusal ? undefined : last.current.value }),
      );
      if (!isCurrent) return;
      isLooking = false;
      setResult((last.current = next));
      if (isStale) look();
      else if (next.error && !next.error.isRefusal && isVisible.get()) timer = setTimeout(look, RETRY_MS);
      else if (next.value && isUnwatched(next.value) && isVisible.get()) timer = setTimeout(look, MINUTE_MS);
    }
    look();
    const unfollow = changed.follow((subjects) => (subjects.includes(subject) || subjects.includes("me")) && look());
    return () => {
      isCurrent = false;
      unfollow();
      clearTimeout(timer);
    };
  }, [changes.use(), ...inputs]);
  return result;
}

/** Call `load` once, and again when an input changes: for reads that are audited. */
export function useLoad(load, inputs = []) {
  const [result, setResult] = useState({});
  useEffect(() => {
    let isCurrent = true;
    load().then(
      (value) => isCurrent && setResult({ value }),
      (error) => isCurrent && setResult({ error }),
    );
    return () => (isCurrent = false);
  }, inputs);
  return result;
}

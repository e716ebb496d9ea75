// Opening a chat at one of its turns, as a result of a search does.
import { route } from "./route.js";
import { useEffect, useRef } from "./view.js";
import { toast } from "./views/toasts.js";

/** Each page of older turns is an audited read, and more to draw. */
const FURTHEST_BACK = 200;

/** Loads older turns until the address's turn is among them, and calls `show` with its place, once. */
export function useSought(page, loadOlder, show) {
  const [{ turn: sought }, settled] = [route.use(), useRef()];
  useEffect(() => {
    if (!sought || sought === settled.current) return;
    const at = page.turns.findIndex((turn) => turn.id === sought);
    if (at < 0 && page.cursor && page.turns.length < FURTHEST_BACK) return void loadOlder();
    settled.current = sought;
    if (at >= 0) show(at);
    else toast(page.cursor ? "That turn is further up." : "That turn is in another version, or is no longer there.");
  }, [sought, page.cursor]);
}

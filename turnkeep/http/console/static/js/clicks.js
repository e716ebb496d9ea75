// A click counts only for what the person could see when they meant it.
import { useLayoutEffect, useState } from "./view.js";

const REACTION_MS = 500;

/** The second click of a double-click would land on whatever the first has put in its place. Arrows may repeat. */
export function dropSecondClicks() {
  function drop(event) {
    if (event.detail < 2 || !event.target.closest("button:not([data-repeats])")) return;
    event.preventDefault();
    event.stopPropagation();
  }
  addEventListener("click", drop, { capture: true });
}

/** True while a view is too new on the page for a click to have been meant for it. */
export function useIsNew() {
  const [isNew, setNew] = useState(true);
  useLayoutEffect(() => {
    const timer = setTimeout(() => setNew(false), REACTION_MS);
    return () => clearTimeout(timer);
  }, []);
  return isNew;
}

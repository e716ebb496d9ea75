// Keeps a view current while its tab is in sight.
import { changes } from "./api.js";
import { signal } from "./signal.js";
import { useEffect, useRef, useState } from "./view.js";

export const isVisible = signal(!document.hidden);
document.addEventListener("visibilitychange", () => isVisible.set(!document.hidden));

/** Ask every view to look again now. */
export const refresh = () => changes.set(changes.get() + 1);

/**
 * Call `load(lastValue)` now, after each change and every few seconds. Gives {value, error}.
 * A refusal drops the value, since the viewer may no longer see it. A failure keeps it.
 */
export function usePoll(load, seconds, inputs = []) {
  const [result, setResult] = useState({});
  const last = useRef(result);
  const visible = isVisible.use();
  useEffect(() => {
    let timer;
    let isCurrent = true;
    async function look() {
      const next = await load(last.current.value).then(
        (value) => ({ value }),
        (error) => ({ error, value: error.isRefusal ? undefined : last.current.value }),
      );
      if (!isCurrent) return;
      setResult((last.current = next));
      if (visible) timer = setTimeout(look, seconds * 1000);
    }
    look();
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [changes.use(), visible, ...inputs]);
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

// Something that the viewer sets off and that may be refused.
import { newTurnId } from "./api.js";
import { useIsShown, useRef, useState } from "./view.js";
import { toastError } from "./views/toasts.js";

/**
 * `run(work)` does nothing while earlier work goes on, and says whether the work was done.
 * A failure becomes `error` or, if its view has gone by then, a toast that starts with `failure`.
 */
export function useAction(failure) {
  const [state, setState] = useState({ isBusy: false });
  const [busy, isShown] = [useRef(false), useIsShown()];
  async function run(work) {
    if (busy.current) return false;
    setState({ isBusy: (busy.current = true) });
    const error = await work().then(
      () => null,
      (problem) => problem,
    );
    setState({ isBusy: (busy.current = false), error });
    if (error && !isShown()) toastError(`${failure} ${error.message}`);
    return !error;
  }
  const onSubmit = (work) => (event) => {
    event.preventDefault();
    const form = event.currentTarget;
    run(() => work(Object.fromEntries(new FormData(form, event.submitter)), form));
  };
  return { ...state, run, onSubmit };
}

/** Gives a function from a form's message to its turn's ID, so that sending the same words again runs nothing twice. */
export function useTurnIds() {
  const ids = useRef(new Map()).current;
  return (message) => ids.get(message) ?? ids.set(message, newTurnId()).get(message);
}

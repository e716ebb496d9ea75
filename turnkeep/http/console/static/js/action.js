// Something that the viewer sets off and that may be refused.
import { useRef, useState } from "./view.js";

/** `run(work)` does nothing while earlier work goes on, and says whether the work was done. */
export function useAction() {
  const [state, setState] = useState({ isBusy: false });
  const busy = useRef(false);
  async function run(work) {
    if (busy.current) return false;
    setState({ isBusy: (busy.current = true) });
    const error = await work().then(
      () => null,
      (failure) => failure,
    );
    setState({ isBusy: (busy.current = false), error });
    return !error;
  }
  const onSubmit = (work) => (event) => {
    event.preventDefault();
    const form = event.currentTarget;
    run(() => work(Object.fromEntries(new FormData(form, event.submitter)), form));
  };
  return { ...state, run, onSubmit };
}

import { dropSecondClicks } from "./clicks.js";
import { route, takeToken } from "./route.js";
import { resume, session, signIn } from "./session.js";
import { html, render, useLayoutEffect, useState } from "./view.js";
import { Console } from "./views/console.js";
import { SignIn } from "./views/sign-in.js";

function App() {
  const [{ key, hasEnded }, { token }] = [session.use(), route.use()];
  const [link, setLink] = useState({});
  useLayoutEffect(() => {
    if (token === undefined) return;
    setLink({ isPending: true });
    signIn(takeToken()).then(
      () => setLink({}),
      (error) => {
        session.set({});
        setLink({ error });
      },
    );
  }, [token]);
  if (token !== undefined || link.isPending) return null;
  return key ? html`<${Console} key=${key} />` : html`<${SignIn} hasEnded=${hasEnded} linkError=${link.error} />`;
}

resume();
dropSecondClicks();
render(html`<${App} />`, document.getElementById("app"));

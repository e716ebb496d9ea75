import { consoleKey } from "./api.js";
import { route, takeToken } from "./route.js";
import { resume, signIn } from "./session.js";
import { html, render, useLayoutEffect, useState } from "./view.js";
import { Console } from "./views/console.js";
import { SignIn } from "./views/sign-in.js";

function App() {
  const [key, { token }] = [consoleKey.use(), route.use()];
  const [link, setLink] = useState({});
  useLayoutEffect(() => {
    if (token === undefined) return;
    setLink({ isPending: true });
    signIn(takeToken()).then(
      () => setLink({}),
      (error) => {
        consoleKey.set(null);
        setLink({ error });
      },
    );
  }, [token]);
  if (token !== undefined || link.isPending) return null;
  return key ? html`<${Console} key=${key} />` : html`<${SignIn} linkError=${link.error} />`;
}

resume();
render(html`<${App} />`, document.getElementById("app"));

import { useAction } from "../action.js";
import { signIn } from "../session.js";
import { Alert, html } from "../view.js";

const ENDED = "Your sign-in has ended: its token expired or was revoked, or you signed out or closed the browser.";

export function SignIn({ hasEnded, linkError }) {
  const action = useAction("That token did not sign you in.");
  return html`
    <main class="centered">
      <form class="card sign-in" onSubmit=${action.onSubmit(({ token }) => signIn(token))}>
        <img src="static/logo.svg" alt="" width="40" height="40" />
        <h1>Sign in to turnkeep</h1>
        ${hasEnded && html`<p class="warning" role="status">${ENDED}</p>`}
        <p class="quiet">Open your sign-in link, or paste the token that your admin gave you.</p>
        <label>Token<input name="token" type="password" autocomplete="off" required autofocus /></label>
        <${Alert} error=${action.error ?? linkError} />
        <button class="primary" disabled=${action.isBusy}>Sign in</button>
      </form>
    </main>
  `;
}

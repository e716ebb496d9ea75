import { useAction } from "../action.js";
import { signIn } from "../session.js";
import { Alert, html } from "../view.js";

export function SignIn({ linkError }) {
  const action = useAction();
  return html`
    <main class="centered">
      <form class="card sign-in" onSubmit=${action.onSubmit(({ token }) => signIn(token))}>
        <img src="static/logo.svg" alt="" width="40" height="40" />
        <h1>Sign in to turnkeep</h1>
        <p class="quiet">Open your sign-in link, or paste the token that your admin gave you.</p>
        <label>Token<input name="token" type="password" autocomplete="off" required autofocus /></label>
        <${Alert} error=${action.error ?? linkError} />
        <button class="primary" disabled=${action.isBusy}>Sign in</button>
      </form>
    </main>
  `;
}

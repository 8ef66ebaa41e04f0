import { token } from '../api.ts';
import { Problem } from '../parts/states.tsx';
import { Brand } from '../parts/top-bar.tsx';

export function SignIn() {
  return (
    <main class="sign-in">
      <form
        class="card stack"
        onSubmit={(event) => {
          event.preventDefault();
          token.set(String(new FormData(event.currentTarget).get('token')).trim());
        }}
      >
        <Brand />
        <h1>Sign in</h1>
        {token.get() !== null && <Problem title="That token is not accepted">Check it, or ask for a new one.</Problem>}
        <label>
          Token
          <input name="token" type="password" required pattern="\s*[!-~]+\s*" autocomplete="current-password" />
          <small>It is kept in this tab until you close it.</small>
        </label>
        <button type="submit" class="primary">
          Sign in
        </button>
      </form>
    </main>
  );
}

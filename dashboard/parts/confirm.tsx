import { type ComponentChildren, createContext } from 'preact';
import { useContext, useEffect, useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { ApiError } from '../api.ts';
import { Problem } from './states.tsx';

export interface Question {
  title: string;
  body: ComponentChildren;
  /** Left out when there is nothing to do. */
  action?: {
    label: string;
    danger?: boolean;
    /** Is given the fields in `body`, and answers with a line to tell the operator, or with more to show. */
    run(fields: FormData): Promise<string | Question>;
  };
}

/** It may first ask the server, as for a count. */
export type Ask = () => Question | Promise<Question>;

const AskContext = createContext<(ask: Ask) => void>(() => undefined);
const TOAST = 8000;

/** Owns the dialog, so that it stays open when a refresh takes away the row whose button opened it. */
export function Confirmations({ children }: { children: ComponentChildren }) {
  const [open, setOpen] = useState<{ ask: Ask }>();
  const [toast, setToast] = useState<{ text: string }>();
  useEffect(() => {
    const timer = toast && setTimeout(() => setToast(undefined), TOAST);
    return () => clearTimeout(timer);
  }, [toast]);
  // A question belongs to the page that asked it.
  useEffect(() => {
    const close = () => setOpen(undefined);
    addEventListener('hashchange', close);
    return () => removeEventListener('hashchange', close);
  }, []);
  // A dialog reports its closing a frame late, when another may have opened.
  const onClose = () => setOpen((latest) => (latest === open ? undefined : latest));
  return (
    <AskContext.Provider value={(ask) => setOpen({ ask })}>
      {children}
      {open && <Dialog key={open} ask={open.ask} onDone={(text) => setToast({ text })} onClose={onClose} />}
      <div class="toast" role="status">
        {toast?.text}
      </div>
    </AskContext.Provider>
  );
}

export function Action(props: { label: string; ask: Ask; primary?: boolean; disabled?: boolean }) {
  const { label, ask, primary, disabled } = props;
  const open = useContext(AskContext);
  return (
    <button
      type="button"
      class={primary ? 'primary' : undefined}
      aria-haspopup="dialog"
      disabled={disabled}
      onClick={() => open(ask)}
    >
      {label}
    </button>
  );
}

function Dialog({ ask, onDone, onClose }: { ask: Ask; onDone(text: string): void; onClose(): void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const back = useRef<HTMLButtonElement>(null);
  const titleId = useId();
  const [question, setQuestion] = useState<Question>();
  const [failure, setFailure] = useState<Error>();
  const [busy, setBusy] = useState(false);
  useLayoutEffect(() => {
    dialog.current?.showModal();
    Promise.resolve(ask()).then(setQuestion, setFailure);
  }, [ask]);

  // Only a mistake in the fields can be mended here. After anything else, the operator must look again.
  const spent = failure instanceof ApiError && failure.status !== 400;
  const action = spent ? undefined : question?.action;
  useLayoutEffect(() => {
    if (!action) back.current?.focus();
  }, [action]);
  function submit(form: HTMLFormElement) {
    if (!action || busy) return;
    setBusy(true);
    setFailure(undefined);
    // The operator may close the dialog while this runs.
    action
      .run(new FormData(form))
      .then((result) => {
        if (typeof result !== 'string' && dialog.current?.open) return setQuestion(result);
        onDone(typeof result === 'string' ? result : result.title);
        dialog.current?.close();
      })
      .catch((error: Error) => (dialog.current?.open ? setFailure(error) : onDone(explain(error).join('. '))))
      .finally(() => setBusy(false));
  }
  return (
    <dialog ref={dialog} aria-labelledby={titleId} onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          submit(event.currentTarget);
        }}
      >
        <h2 id={titleId} aria-live="polite">
          {question?.title ?? (failure ? 'This cannot be done' : 'Counting…')}
        </h2>
        <div class="stack">{question?.body}</div>
        {failure && <Problem title={explain(failure)[0]}>{explain(failure)[1]}</Problem>}
        <div class="actions">
          <button ref={back} type="button" onClick={() => dialog.current?.close()}>
            {action && !busy ? 'Go back' : 'Close'}
          </button>
          {action && (
            <button type="submit" class={action.danger ? 'danger' : 'primary'} aria-disabled={busy}>
              {busy ? 'Working…' : action.label}
            </button>
          )}
        </div>
      </form>
    </dialog>
  );
}

function explain(error: Error): [title: string, text: string] {
  if (!(error instanceof ApiError && error.inDoubt)) return ['This was refused', error.message];
  return ['This may or may not have been done', `${error.message} Look at the page before you try again.`];
}

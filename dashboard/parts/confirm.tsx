import { type ComponentChildren, createContext } from 'preact';
import { useContext, useEffect, useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Problem } from './states.tsx';

export interface Question {
  title: string;
  body: ComponentChildren;
  /** Left out when there is nothing to do. */
  action?: {
    label: string;
    danger?: boolean;
    /** Is given the fields in `body`, and answers with what to tell the operator. */
    run(fields: FormData): Promise<string>;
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
  return (
    <AskContext.Provider value={(ask) => setOpen({ ask })}>
      {children}
      {open && <Dialog ask={open.ask} onDone={(text) => setToast({ text })} onClose={() => setOpen(undefined)} />}
      <div class="toast" role="status">
        {toast?.text}
      </div>
    </AskContext.Provider>
  );
}

export function Action({ label, ask, primary }: { label: string; ask: Ask; primary?: boolean }) {
  const open = useContext(AskContext);
  return (
    <button type="button" class={primary ? 'primary' : undefined} aria-haspopup="dialog" onClick={() => open(ask)}>
      {label}
    </button>
  );
}

function Dialog({ ask, onDone, onClose }: { ask: Ask; onDone(text: string): void; onClose(): void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const [question, setQuestion] = useState<Question>();
  const [failure, setFailure] = useState<string>();
  const [busy, setBusy] = useState(false);
  const fail = (error: Error) => setFailure(error.message);
  useLayoutEffect(() => {
    dialog.current?.showModal();
    Promise.resolve(ask()).then(setQuestion, fail);
  }, [ask]);

  const action = question?.action;
  function submit(form: HTMLFormElement) {
    if (!action || busy) return;
    setBusy(true);
    setFailure(undefined);
    action
      .run(new FormData(form))
      .then((text) => {
        onDone(text);
        dialog.current?.close();
      })
      // The operator may have closed the dialog while this ran.
      .catch((error: Error) => (dialog.current?.open ? fail(error) : onDone(`It failed. ${error.message}`)))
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
        {failure && <Problem title="It failed">{failure}</Problem>}
        <div class="actions">
          <button type="button" onClick={() => dialog.current?.close()}>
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

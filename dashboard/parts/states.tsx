import type { ComponentChildren } from 'preact';
import type { Resource } from '../api.ts';

/** Shows that it is loading, why it failed, or the content. Content that could not be refreshed is marked as old. */
export function Loaded<Value>({
  from,
  children,
}: {
  from: Resource<Value>;
  children(value: Value): ComponentChildren;
}) {
  const { value, error } = from;
  return (
    <>
      {error && (
        <Problem
          title={value ? 'This is out of date' : error.status === 404 ? 'Not found' : 'This could not be loaded'}
        >
          {error.message}
        </Problem>
      )}
      {value ? children(value) : !error && <div class="loading" role="status" aria-label="Loading" />}
    </>
  );
}

export function Problem({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <div class="notice red" role="alert">
      <strong>{title}</strong>
      <span>{children}</span>
    </div>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

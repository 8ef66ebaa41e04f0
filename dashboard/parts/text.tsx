import type { ComponentChildren } from 'preact';
import { moment, number, relative } from '../format.ts';
import type { Tone } from '../vocabulary.ts';

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function When({ at }: { at: string | undefined }) {
  return at === undefined ? null : (
    <time dateTime={at} title={moment(at)}>
      {relative(at)}
    </time>
  );
}

/** Zero recedes, so that the figures that matter stand out in a table. */
export function Figure({ value, tone, href }: { value: number; tone?: Tone; href?: string }) {
  if (value === 0) return <span class="faint">0</span>;
  const Tag = href ? 'a' : 'span';
  return (
    <Tag class={`figure ${tone ?? ''}`} href={href}>
      {number(value)}
    </Tag>
  );
}

/** Text as it is, and any other value as indented JSON. */
export function Code({ value }: { value: unknown }) {
  return <pre>{typeof value === 'string' ? value : JSON.stringify(value, null, 2)}</pre>;
}

/** Leaves out the facts that have no value. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }) {
  const known = Object.entries(of).filter(([, value]) => value || value === 0);
  return (
    <dl class="facts">
      {known.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

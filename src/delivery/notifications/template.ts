import { matches, specificity } from '../pattern.ts';
import type { Scope } from './scope.ts';

/** What a template is for. */
export interface TemplateName extends Scope {
  /** A pattern, as in `'billing.*'`. */
  topic: string;
  /** Default: every channel. */
  channel?: string;
  /** `'de'` also serves `'de-CH'`. Default: every locale. */
  locale?: string;
  /** It is for digests, and gets `items`. */
  digest?: boolean;
}

/** Liquid. A part that is left out is the notification's own. */
export interface Template extends TemplateName {
  title?: string;
  body?: string;
  html?: string;
}

export interface TemplateEntry extends Omit<TemplateName, 'tenant'> {
  id: string;
}

/** The most specific template that fits: by topic, then by channel, then by locale. */
export function choose(entries: readonly TemplateEntry[], wanted: TemplateName): TemplateEntry | undefined {
  const fits = ({ topic, channel = wanted.channel, locale, digest = false }: TemplateEntry) =>
    digest === (wanted.digest ?? false) &&
    channel === wanted.channel &&
    (locale === undefined || `${wanted.locale}-`.startsWith(`${locale}-`)) &&
    matches(topic, wanted.topic);
  const rank = ({ topic, channel, locale = '' }: TemplateEntry) =>
    specificity(topic) * 1000 + (channel ? 500 : 0) + locale.length;
  return entries
    .filter(fits)
    .sort((one, other) => rank(one) - rank(other))
    .at(-1);
}

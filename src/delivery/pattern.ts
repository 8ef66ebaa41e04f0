import { z } from 'zod';

const TOPIC_RULE = `must be words joined by dots, as in 'invoice.paid': up to 200 letters, digits and _ - : /`;
const PATTERN_RULE = `must be words or * joined by dots, as in 'invoice.paid', 'invoice.*' or '*', of up to 200 characters`;
const WORD = /^[\p{L}\p{N}_:/-]+$/u;

function dotted(rule: string, accepts: (part: string) => boolean) {
  return z.string({ error: rule }).refine((text) => text.length <= 200 && text.split('.').every(accepts), rule);
}

/** An event's type or a notification's topic. */
export const topic = dotted(TOPIC_RULE, (part) => WORD.test(part));

export const pattern = dotted(PATTERN_RULE, (part) => part === '*' || WORD.test(part));

/** A `*` stands for one word, and at the end of the pattern for one or more. */
export function matches(wanted: string, name: string): boolean {
  if (wanted === name || wanted === '*') return true;
  if (!wanted.includes('*')) return false;
  const parts = wanted.split('.');
  const words = name.split('.');
  const lengthFits = parts.at(-1) === '*' ? words.length >= parts.length : words.length === parts.length;
  return lengthFits && parts.every((part, at) => part === '*' || part === words[at]);
}

/** Of two patterns that match a name, the one with more words that are not `*` says more. */
export function specificity(wanted: string): number {
  return wanted.split('.').filter((part) => part !== '*').length;
}

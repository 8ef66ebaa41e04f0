import { matches, specificity } from '../pattern.ts';
import type { DigestTiming, QuietHours, Timing } from './calendar.ts';

/** What a recipient, or by default a tenant, wants for some topics and channels. */
export interface Preference {
  /** A pattern, as in `'billing.*'`. Default: every topic. */
  topic?: string;
  /** Default: every channel. */
  channel?: string;
  enabled?: boolean;
  /** `false` sends each notification on its own. */
  digest?: DigestTiming | false;
  /** `false` lifts quiet hours that a wider preference sets. */
  quietHours?: QuietHours | false;
}

export interface Rule extends Preference {
  topic: string;
  digest?: Timing | false;
}

type Setting = 'enabled' | 'digest' | 'quietHours';

/** The most specific rule that says anything of this setting: by topic, then by channel, then the latest. */
export function settingOf<Name extends Setting>(rules: readonly Rule[], name: Name, topic: string, channel: string) {
  const rank = (rule: Rule) => specificity(rule.topic) * 2 + Number(rule.channel !== undefined);
  return rules
    .filter((rule) => rule[name] !== undefined && (rule.channel ?? channel) === channel && matches(rule.topic, topic))
    .sort((one, other) => rank(one) - rank(other))
    .at(-1)?.[name];
}

export function withoutRule(rules: readonly Rule[], { topic, channel }: Rule): Rule[] {
  return rules.filter((rule) => rule.topic !== topic || rule.channel !== channel);
}

/** Lays the change over the rule for the same topic and channel, which becomes the latest. */
export function withRule(rules: readonly Rule[], change: Rule): Rule[] {
  const earlier = rules.find(({ topic, channel }) => topic === change.topic && channel === change.channel);
  const { enabled = earlier?.enabled, digest = earlier?.digest, quietHours = earlier?.quietHours } = change;
  return [...withoutRule(rules, change), { ...change, enabled, digest, quietHours }];
}

import { z } from 'zod';
import { invalid, VerdictqError } from '../../model/errors.ts';
import { check, options } from '../../model/options.ts';
import { pattern } from '../pattern.ts';
import { digestTiming, quietHours } from './calendar.ts';
import { channelName } from './channel.ts';
import type { Outbox } from './outbox.ts';
import { recipientId } from './recipient.ts';
import { type Preference, withoutRule, withRule } from './rules.ts';
import { type Scope, scope } from './scope.ts';

/** With no `recipient`, the tenant's defaults. */
type Owner = Scope & { recipient?: string };

export interface Preferences {
  /**
   * Changes the settings that are given, for this topic pattern and channel. It applies to what is already queued,
   * except that a delivery stays in or out of its digest.
   *
   * @example await notify.preferences.set({ recipient: 'ada', topic: 'marketing.*', channel: 'email', enabled: false });
   */
  set(preference: Owner & Preference): Promise<void>;
  list(owner?: Owner): Promise<Preference[]>;
  /** Deletes the preference with just this topic pattern and channel, and answers whether there was one. */
  delete(preference: Owner & Pick<Preference, 'topic' | 'channel'>): Promise<boolean>;
}

const MAX_RULES = 500;

/** `false`, or else the schema, with the schema's own messages. */
const orOff = <Schema extends z.ZodType>(schema: Schema) =>
  z
    .preprocess((value) => (value === false ? null : (value ?? undefined)), schema.nullish())
    .transform((value) => (value === null ? (false as const) : value))
    .optional();

const owner = {
  ...scope,
  recipient: z
    .custom<string>((id) => id !== undefined, `is undefined, which would mean everyone. Give an id, or leave it out`)
    .pipe(recipientId)
    .exactOptional(),
};
const ruleName = { ...owner, topic: pattern.default('*'), channel: channelName.optional() };
const listOptions = options(owner);
const deleteOptions = options(ruleName);
const setOptions = options({
  ...ruleName,
  enabled: z.boolean().optional(),
  digest: orOff(digestTiming),
  quietHours: orOff(quietHours),
});

export function openPreferences({ records: { preferences } }: Outbox): Preferences {
  return {
    async set(given) {
      const { tenant = '', recipient = '', ...change } = check(setOptions, given, 'preferences.set');
      if ((change.enabled ?? change.digest ?? change.quietHours) === undefined)
        throw invalid('preferences.set: give enabled, digest or quietHours.');
      await preferences.update([tenant, recipient], (stored = []) => {
        const rules = withRule(stored, change);
        if (rules.length <= Math.max(MAX_RULES, stored.length)) return rules;
        throw new VerdictqError('TOO_LARGE', `There may be at most ${MAX_RULES} preferences each. Use topic patterns.`);
      });
    },
    async list(given = {}) {
      const { tenant = '', recipient = '' } = check(listOptions, given, 'preferences.list');
      return (await preferences.get([tenant, recipient]))?.value ?? [];
    },
    async delete(given) {
      const { tenant = '', recipient = '', ...name } = check(deleteOptions, given, 'preferences.delete');
      let found = false;
      await preferences.update([tenant, recipient], (stored = []) => {
        const rules = withoutRule(stored, name);
        // A write whose reply was lost is tried again, and then finds nothing.
        found ||= rules.length < stored.length;
        if (rules.length === stored.length) return undefined;
        return rules.length > 0 ? rules : null;
      });
      return found;
    },
  };
}

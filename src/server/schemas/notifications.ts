import { z } from 'zod';
import { WEEKDAYS } from '../../delivery/notifications/calendar.ts';
import { SEVERITIES } from '../../delivery/notifications/channel.ts';
import { options } from '../../model/options.ts';
import { duration, json, text } from './inputs.ts';
import { maybeText, named } from './outputs.ts';

export const severity = z.enum(SEVERITIES);

export const details = {
  name: maybeText,
  email: maybeText,
  phone: text(`With its country code, as in '+14155550123'.`),
  timeZone: text(`An IANA name. Default 'UTC'.`),
  locale: maybeText,
  data: z.record(z.string(), json).optional(),
};

export const digestTiming = {
  window: duration.optional(),
  every: z.enum(['day', 'week']).optional(),
  at: text(`In the recipient's time zone. Default '09:00'.`),
  on: z.enum(WEEKDAYS).optional(),
};

export const ruleName = { topic: text(`A pattern. Default: every topic.`), channel: maybeText };

export const settings = {
  enabled: z.boolean().optional(),
  digest: z.union([options(digestTiming), z.literal(false)], { error: 'must be a timing, or false' }).optional(),
  quietHours: z
    .union([options({ start: z.string(), end: z.string() }), z.literal(false)], {
      error: 'must be { start, end }, or false',
    })
    .optional(),
};

export const templateName = { tenant: maybeText, topic: z.string(), channel: maybeText, locale: maybeText };
export const templateParts = { digest: z.boolean().optional(), title: maybeText, body: maybeText, html: maybeText };

export const recipient = named('Recipient', { id: z.string(), tenant: maybeText, ...details });
export const preference = named('Preference', { ...ruleName, ...settings });
export const template = named('Template', { ...templateName, ...templateParts });

const item = named('Item', {
  id: z.string(),
  topic: z.string(),
  severity,
  title: z.string(),
  body: z.string(),
  html: maybeText,
  data: json.optional(),
  createdAt: z.date(),
});

export const inboxItem = named('InboxItem', {
  ...item.shape,
  read: z.boolean(),
  receivedAt: z.date(),
  items: z.array(item).optional().describe('For a digest, oldest first.'),
});

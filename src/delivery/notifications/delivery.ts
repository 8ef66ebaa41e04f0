// What the jobs of the two queues hold.
import { z } from 'zod';
import { topic } from '../pattern.ts';
import { digestTiming } from './calendar.ts';
import { channelName, SEVERITIES, type Severity } from './channel.ts';
import type { Addressee } from './recipient.ts';

export const QUEUE = 'notifications';
export const AUDIENCE_QUEUE = 'notification-audiences';

/** The data of a job in `notifications`. Its `key` is the channel, and its `group` the notification. */
export interface Delivery {
  recipient: Addressee;
  topic: string;
  severity: Severity;
  title: string;
  body: string;
  data?: unknown;
}

const content = z.object({
  topic,
  severity: z.enum(SEVERITIES),
  title: z.string(),
  body: z.string(),
  data: z.unknown().optional(),
});

export const delivery = content.extend({ recipient: z.looseObject({ id: z.string() }) });

/** All that the deliveries of one notification share. */
export const order = z.object({
  id: z.string(),
  content,
  channels: z.array(channelName),
  digest: z.object({ key: z.string(), timing: digestTiming }).optional(),
  /** Set if it was sent for later. */
  runAt: z.number().optional(),
  priority: z.number(),
  ttl: z.number().optional(),
  maxAttempts: z.number().optional(),
});

export type Order = z.output<typeof order>;

/** The data of a job in `notification-audiences`. */
export const audience = z.object({ selector: z.string(), order });

export type Audience = z.output<typeof audience>;

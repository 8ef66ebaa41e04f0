import type { Moved } from '../../client/moving.ts';
import type { Queue } from '../../client/queue.ts';
import type { TenantScope } from '../../model/filter.ts';
import type { PolicyOptions } from '../../model/policy.ts';
import type { WorkOptions } from '../../worker/handler.ts';
import type { Worker } from '../../worker/worker.ts';
import type { DeliveryOptions } from '../delivery-options.ts';
import type { DigestTiming } from './calendar.ts';
import type { Channel, Severity } from './channel.ts';
import type { Delivery } from './delivery.ts';
import type { Inbox } from './inbox.ts';
import type { Preferences } from './preferences.ts';
import type { InlineRecipient } from './recipient.ts';
import type { Recipients } from './recipients.ts';
import type { Subscriptions } from './subscriptions.ts';
import type { Templates } from './templates.ts';

type Members = Iterable<string | InlineRecipient> | AsyncIterable<string | InlineRecipient>;

/**
 * Gives the recipients that a selector such as `role:admin` stands for. A generator keeps memory flat. It throws the
 * same verdicts as any handler, and after a crash it is called again.
 */
export type ResolveAudience = (
  selector: string,
  context: { tenant?: string; topic: string; data?: unknown; signal: AbortSignal },
) => Members | Promise<Members>;

/** A queue's options apply too. `perLane` is then for each channel of each tenant. */
export interface NotificationsOptions extends PolicyOptions {
  /** By name. A process that only sends needs none. */
  channels?: Record<string, Channel>;
  /** Topic patterns that ignore opt-outs, as in `['security.*']`. */
  mandatory?: readonly string[];
  resolveAudience?: ResolveAudience;
  /** Where `handleUnsubscribe` is served. Messages then carry a link, and emails one-click unsubscribe. */
  unsubscribeUrl?: string;
  /** Default: 5 s, 1 min, 5 min, 30 min, 1 h, then 3 h. */
  backoff?: PolicyOptions['backoff'];
  /** How long a channel may take to send. Default 2 min. */
  timeout?: PolicyOptions['timeout'];
  /** The most items in one digest. Default 100. */
  maxBundle?: number;
}

export interface Notification extends DeliveryOptions {
  /** Words joined by dots, as in `'comment.created'`. */
  topic: string;
  /** Ids, inline recipients, and selectors: `'topic:<name>'` for subscribers, any other text with a colon for `resolveAudience`. */
  to: string | InlineRecipient | readonly (string | InlineRecipient)[];
  /** Default: all of this outbox's. */
  channels?: readonly string[];
  title?: string;
  body?: string;
  /** For templates and channels. With `title` and `body`, at most 64 KiB of JSON. */
  data?: unknown;
  /** `'critical'` skips digests and quiet hours, and goes first. Default `'info'`. */
  severity?: Severity;
  /** Gathers it with others of the same recipient, channel and `key`, which by default is the topic. */
  digest?: DigestTiming & { key?: string };
}

export interface Notifications {
  /** The queue `notifications`. A delivery's `key` is its channel, and its `group` its notification. */
  readonly deliveries: Queue<Delivery>;
  readonly recipients: Recipients;
  readonly subscriptions: Subscriptions;
  readonly preferences: Preferences;
  readonly templates: Templates;
  readonly inbox: Inbox;

  /**
   * Adds one delivery for each recipient and channel, and gives the ids of those for named recipients. A worker
   * expands selectors. With `idempotencyKey`, the same call after a crash adds only what is missing.
   *
   * @example await notify.send({ topic: 'comment.created', to: ['ada'], title: 'A new comment', body });
   */
  send(notification: Notification): Promise<{ id: string; deliveries: string[] }>;
  /** Cancels a notification's unfinished, dead and parked deliveries, and stops its audiences from being expanded. */
  cancel(id: string, options?: TenantScope & { by?: string }): Promise<Moved>;
  /** Sends deliveries and expands audiences. `concurrency` is 100 by default, shared evenly among the channels. */
  work(options?: WorkOptions<Delivery>): Promise<Worker>;
  /**
   * A fetch handler for `unsubscribeUrl`. A POST opts out; a GET only asks, since mail scanners follow links.
   *
   * @example app.all('/unsubscribe', (context) => notify.handleUnsubscribe(context.req.raw));
   */
  handleUnsubscribe(request: Pick<Request, 'url' | 'method'>): Promise<Response>;
}

import { z } from 'zod';
import type { Client } from '../../client/client.ts';
import { servicesOf } from '../../client/internals.ts';
import { callback, check, options } from '../../model/options.ts';
import { policyOptions } from '../../model/policy.ts';
import { httpUrl } from '../http/target.ts';
import { pattern } from '../pattern.ts';
import { channel, channelName } from './channel.ts';
import { AUDIENCE_QUEUE, type Audience, type Delivery, QUEUE } from './delivery.ts';
import type { StoredItem } from './inbox-items.ts';
import type { Recipient } from './recipient.ts';
import type { Rule } from './rules.ts';
import type { Template, TemplateEntry } from './template.ts';
import type { NotificationsOptions, ResolveAudience } from './types.ts';

const { backoff, timeout, maxBundle } = policyOptions.shape;

const notificationsOptions = options({
  ...policyOptions.shape,
  backoff: backoff.unwrap().prefault(['5s', '1m', '5m', '30m', '1h', '3h']),
  timeout: timeout.unwrap().prefault('2m'),
  maxBundle: maxBundle.unwrap().default(100),
  channels: z
    .record(channelName, channel, { error: 'must map names of letters, digits, _ and - to channels' })
    .refine((channels) => Object.keys(channels).length <= 50, 'may have at most 50 entries')
    .default({}),
  mandatory: z.array(pattern).default([]),
  resolveAudience: callback<ResolveAudience>().optional(),
  unsubscribeUrl: httpUrl.optional(),
});

/** Each path starts with the tenant, or with '' for none. */
export function recordsOf(client: Client) {
  const { records } = servicesOf(client);
  return {
    /** By id. */
    recipients: records<Recipient>('recipients'),
    /** By recipient, or '' for the tenant's defaults. */
    preferences: records<Rule[]>('preferences'),
    /** By topic and recipient. */
    subscribers: records<string>('subscribers'),
    /** By recipient and topic. */
    subscribed: records<string>('subscribed'),
    /** By recipient and position. */
    inbox: records<StoredItem>('inbox'),
    /** The same paths, with just the position, so that counting and marking read no content. */
    unread: records<string>('unread'),
    /** By recipient and message, so that a repeat finds the position that the first try took. */
    positions: records<string>('inbox-positions'),
    /** One list of names for each tenant, so that choosing a template needs no scan. */
    catalogues: records<TemplateEntry[]>('template-catalogues'),
    /** By the id in the catalogue. */
    templates: records<Template>('templates'),
    /** Only one, which signs every tenant's unsubscribe links. */
    linkKey: records<string>('unsubscribe-key'),
  };
}

/** What all the parts of one `notifications()` share. */
export type Outbox = ReturnType<typeof openOutbox>;

export function openOutbox(client: Client, given: NotificationsOptions) {
  const services = servicesOf(client);
  const checked = check(notificationsOptions, given, 'notifications');
  const { channels, mandatory, resolveAudience, unsubscribeUrl, ...policy } = checked;
  return {
    client,
    services,
    records: recordsOf(client),
    deliveries: client.queue<Delivery>(QUEUE, { ...policy, delivery: true }),
    audiences: client.queue<Audience>(AUDIENCE_QUEUE),
    channels: new Map(Object.entries(channels)),
    mandatory,
    resolveAudience,
    unsubscribeUrl: unsubscribeUrl?.url,
    policy,
  };
}

import { z } from 'zod';
import { options } from '../../model/options.ts';
import { found } from '../refusal.ts';
import { route } from '../route.ts';
import { flag, jobTemplate, json, listOf, text, timing } from '../schemas/inputs.ts';
import {
  attachment,
  channelEntry,
  details,
  digestTiming,
  severity,
  template,
  templateName,
  templateParts,
} from '../schemas/notifications.ts';
import { done, maybeText, moved, ok } from '../schemas/outputs.ts';
import { actor } from './moves.ts';

const TEMPLATES = '/api/notifications/templates';

const addressee = z.union([z.string(), options({ id: maybeText, tenant: maybeText, ...details })], {
  error: 'must be an id, a selector or an inline recipient',
});

export const notificationRoutes = [
  route({
    id: 'sendNotification',
    method: 'POST',
    path: '/api/notifications',
    summary: 'Send a notification: one delivery for each recipient and channel',
    reach: 'tenant',
    can: 'notify',
    input: {
      topic: z.string(),
      to: listOf(addressee, 10_000).describe(`Ids, inline recipients, and selectors such as 'topic:post.7'.`),
      channels: listOf(channelEntry, 50).optional().describe(`Default: all that the server's module has.`),
      title: maybeText,
      body: maybeText,
      data: json.optional(),
      attachments: z.array(attachment).max(20).optional(),
      severity: severity.optional(),
      digest: options({ key: text('Default: the topic.'), ...digestTiming }).optional(),
      priority: jobTemplate.priority,
      maxAttempts: jobTemplate.maxAttempts,
      ...timing,
    },
    output: z.object({
      id: z.string(),
      deliveries: z.array(z.string()).describe(`Ids in the queue 'notifications', for the named recipients.`),
    }),
    run: ({ notifications, input, scope }) =>
      notifications.send({
        ...input,
        ...scope,
        attachments: input.attachments?.map(({ content, encoding, ...named }) => ({
          ...named,
          content: encoding === 'utf8' ? content : Buffer.from(content, 'base64'),
        })),
      }),
  }),
  route({
    id: 'cancelNotification',
    method: 'POST',
    path: '/api/notifications/sent/:id/cancel',
    summary: `Cancel a notification's unfinished, dead and parked deliveries`,
    reach: 'tenant',
    can: 'notify',
    output: moved,
    run: ({ notifications, grant, params, scope }) => notifications.cancel(params.id, { ...scope, by: actor(grant) }),
  }),
  route({
    id: 'listTemplates',
    method: 'GET',
    path: TEMPLATES,
    summary: 'List templates',
    reach: 'tenant',
    can: 'notify',
    output: z.object({ templates: z.array(template) }),
    run: async ({ notifications, scope }) => ({ templates: await notifications.templates.list(scope) }),
  }),
  route({
    id: 'setTemplate',
    method: 'PUT',
    path: TEMPLATES,
    summary: 'Create or replace a template',
    // A template is a program, and runs in the workers that every tenant shares.
    reach: 'fleet',
    can: 'admin',
    input: { ...templateName, ...templateParts },
    output: done,
    run: ({ notifications, input }) => notifications.templates.set(input).then(ok),
  }),
  route({
    id: 'deleteTemplate',
    method: 'DELETE',
    path: TEMPLATES,
    summary: 'Delete a template',
    reach: 'fleet',
    can: 'admin',
    input: { ...templateName, digest: flag },
    output: done,
    run: ({ notifications, input }) => notifications.templates.delete(input).then(found('template')).then(ok),
  }),
];

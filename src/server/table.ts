import type { Route } from './route.ts';
import { controlRoutes } from './routes/controls.ts';
import { inboxRoutes } from './routes/inbox.ts';
import { jobRoutes } from './routes/jobs.ts';
import { moveRoutes } from './routes/moves.ts';
import { notificationRoutes } from './routes/notifications.ts';
import { operationRoutes } from './routes/operations.ts';
import { recipientRoutes } from './routes/recipients.ts';
import { scheduleRoutes } from './routes/schedules.ts';
import { webhookRoutes } from './routes/webhooks.ts';

/** Every route that reads or changes anything, under its tag in the OpenAPI document. */
export const sections: Record<string, Route[]> = {
  Operations: operationRoutes,
  Jobs: jobRoutes,
  Recovery: moveRoutes,
  'Queues and lanes': controlRoutes,
  Schedules: scheduleRoutes,
  Webhooks: webhookRoutes,
  Notifications: notificationRoutes,
  Recipients: recipientRoutes,
  Inbox: inboxRoutes,
};

export const routes = Object.values(sections).flat();

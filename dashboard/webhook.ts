import type { Job } from './types.ts';

export const WEBHOOKS = 'webhooks';

type Webhook = Partial<Record<'type' | 'method' | 'url' | 'body', string>>;

/** A delivery keeps its body as text, which is shown as it goes out: parsing it could round its numbers. */
export function webhookOf({ queue, data }: Job): Webhook | undefined {
  if (queue !== WEBHOOKS) return undefined;
  const texts: Webhook = Object.fromEntries(
    Object.entries(data ?? {}).filter(([, value]) => typeof value === 'string'),
  );
  return texts.body || texts.url ? texts : undefined;
}

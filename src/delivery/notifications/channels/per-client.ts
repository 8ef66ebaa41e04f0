import type { Client } from '../../../client/client.ts';
import { servicesOf } from '../../../client/internals.ts';

/** A channel is made before any client and may serve several. Each gets connections of its own, which close with it. */
export function perClient<Resource extends { close(): unknown }>(open: () => Resource): (client: Client) => Resource {
  const opened = new WeakMap<Client, Resource>();
  return (client) => {
    const known = opened.get(client);
    if (known) return known;
    const resource = open();
    opened.set(client, resource);
    servicesOf(client).beforeClose(() => resource.close());
    return resource;
  };
}

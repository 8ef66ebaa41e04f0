import type { HttpBindings } from '@hono/node-server';
import { Hono } from 'hono';
import { secureHeaders } from 'hono/secure-headers';
import { contextOf } from '../client/internals.ts';
import type { Admit } from './access.ts';
import { readBody } from './body.ts';
import { dashboardPage, type Page } from './dashboard.ts';
import { openApiDocument } from './openapi.ts';
import { errorResponse, isExpected, Refusal } from './refusal.ts';
import { authorize, type Backend, takesBody } from './route.ts';
import { routes } from './table.ts';

export interface AppSettings {
  admit: Admit;
  basePath: string;
  maxBodyBytes: number;
}

const ALLOW_NOTHING = `default-src 'none'; frame-ancestors 'none'`;

/** The bindings are there when the request came through a Node.js server. */
export function createApp(backend: Backend, { admit, basePath, maxBodyBytes }: AppSettings) {
  const { logger } = contextOf(backend.client);
  const root = new Hono<{ Bindings: Partial<HttpBindings> }>({ strict: false });
  root.use(secureHeaders({ xFrameOptions: 'DENY', strictTransportSecurity: false }), async (context, next) => {
    await next();
    context.header('cache-control', 'no-store');
    if (!context.res.headers.has('content-security-policy')) context.header('content-security-policy', ALLOW_NOTHING);
  });
  root.notFound(() =>
    errorResponse(new Refusal('NOT_FOUND', 'There is no such route. See openapi.json for them all.')),
  );
  root.onError((err, { req }) => {
    if (isExpected(err)) return errorResponse(err);
    // A caller who hangs up in mid-body is no fault of the server.
    if (!req.raw.signal.aborted) logger.error({ err }, 'A request failed');
    return errorResponse(new Refusal('INTERNAL', `The server failed. The client's logger has the cause.`));
  });

  const app = root.basePath(basePath);
  for (const route of routes) {
    app.on(route.method, route.path, async ({ req, env }) => {
      const grant = await admit(req.raw, env?.incoming && (env.incoming.socket.remoteAddress ?? ''));
      authorize(grant, route);
      const query = readQuery(req.queries());
      // Ignoring it would turn ?dryRun=true into the real thing.
      if (takesBody(route) && Object.keys(query).length > 0)
        throw new Refusal('INVALID_ARGUMENT', `${route.id} takes no query. Put its options in the JSON body.`);
      const { value: given, verbatim } = takesBody(route)
        ? await readBody(req.raw, maxBodyBytes, route.verbatim)
        : { value: query };
      const call = { ...backend, grant, params: req.param(), given, verbatim, signal: req.raw.signal };
      const answer = await route.answer(call);
      return typeof answer === 'string'
        ? new Response(answer, { headers: { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' } })
        : Response.json(answer);
    });
  }
  for (const path of new Set(routes.map((route) => route.path))) {
    const allow = routes.flatMap((route) => (route.path === path ? route.method : [])).join(', ');
    app.all(path, () => errorResponse(new Refusal('METHOD_NOT_ALLOWED', `This path takes ${allow}.`), { allow }));
  }

  // Its link is its token.
  app.all('/unsubscribe', ({ req }) => backend.notifications.handleUnsubscribe(req.raw));

  // These need no token, since they hold no data.
  let page: Page | undefined;
  let document: object | undefined;
  app.get('/', async () => {
    page ??= await dashboardPage();
    return new Response(page.html, { headers: page.headers });
  });
  app.get('/openapi.json', () => {
    document ??= openApiDocument();
    return Response.json(document);
  });
  app.get('/healthz', async () => {
    const ok = await backend.webhooks.deliveries.policy().then(Boolean, () => false);
    return Response.json({ ok }, { status: ok ? 200 : 503 });
  });
  return root;
}

/** A name that is repeated gives a list. */
function readQuery(query: Record<string, string[]>): Record<string, unknown> {
  return Object.fromEntries(Object.entries(query).map(([name, all]) => [name, all.length > 1 ? all : all[0]]));
}

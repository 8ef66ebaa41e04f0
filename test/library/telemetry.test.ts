import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { context, propagation, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { expect, onTestFinished, test } from 'vitest';
import { contextOf } from '../../src/client/internals.ts';
import { Undeliverable } from '../../src/index.ts';
import { many, openClient } from '../support/clients.ts';
import { scratchFolder } from '../support/processes.ts';
import { findProgram } from '../support/servers.ts';

const memory = () => openClient({ url: 'sqlite::memory:', namespace: 'shop' });

test('promtool accepts the metrics and the sample rules, and a rule fires on the real metrics', {
  timeout: 300_000,
}, async () => {
  const promtool = (args, input) =>
    execFileSync(findProgram('promtool', 'prometheus'), args, { input, encoding: 'utf8' });
  const client = await memory();
  const queue = client.queue('a "quoted" \\ name');
  await queue.addMany(many(20, (n) => ({ tenant: `tenant-${n}`, key: `key-${n}` })));
  await (
    await queue.work(({ data }) => data.n < 5 && Promise.reject(new Undeliverable('Unset', { code: `code-${data.n}` })))
  ).idle();

  const text = await client.metrics();
  promtool(['check', 'metrics'], text);
  expect(text).toMatch(/^verdictq_runs_total\{.*verdict="succeeded".*\} 15$/m);
  expect(text).toMatch(/^verdictq_never_tried_jobs\{.*\} 5$/m);
  expect(text).not.toMatch(/tenant-|key-|code-/);

  const rules = resolve('docs/alerts.yml');
  expect(promtool(['check', 'rules', rules])).toContain('SUCCESS');
  for (const [name] of readFileSync(rules, 'utf8').matchAll(/verdictq_(?!namespace)\w+/g))
    expect(text).toContain(`# TYPE ${name} `);
  const input_series = [...text.matchAll(/^(verdictq_.*) (\S+)$/gm)].map(([, series, value]) => ({
    series,
    values: `${value}+0x30`,
  }));
  const exp_samples = [{ labels: '{alertname="VerdictqMisconfigured"}', value: 1 }];
  const expectation = { expr: 'count by (alertname) (ALERTS)', eval_time: '20m', exp_samples };
  const file = join(scratchFolder(), 'rules-test.json');
  writeFileSync(
    file,
    JSON.stringify({ rule_files: [rules], tests: [{ interval: '1m', input_series, promql_expr_test: [expectation] }] }),
  );
  expect(promtool(['test', 'rules', file])).toContain('SUCCESS');
});

test('with no SDK, a job stores nothing for tracing', async () => {
  const client = await memory();
  const { id } = await client.queue('jobs').add({});
  expect((await contextOf(client).store.get('jobs', [id]))[0].history).toBe('');
});

test('the trace goes from the caller through add to every run, and on into the handler', async () => {
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
  onTestFinished(() => {
    for (const api of [trace, context, propagation]) api.disable();
  });
  const tracer = trace.getTracer('test');
  const queue = (await memory()).queue('jobs', { backoff: 0 });
  await queue.work(({ attempt }) => {
    tracer.startSpan('inside').end();
    if (attempt === 1) throw Object.assign(new Error('Down'), { code: 'E_DOWN' });
  });
  const { id } = await tracer.startActiveSpan('request', (span) => queue.add({}).finally(() => span.end()));
  await queue.wait(id);

  const spans = exporter.getFinishedSpans();
  const parentOf = (span) => spans.find((other) => other.spanContext().spanId === span.parentSpanContext?.spanId)?.name;
  expect(spans.map((span) => `${parentOf(span)} > ${span.name}`).sort()).toEqual([
    ...Array(2).fill('process jobs > inside'),
    'request > send jobs',
    ...Array(2).fill('send jobs > process jobs'),
    'undefined > request',
  ]);
  expect(spans.filter(({ kind }) => kind === SpanKind.CONSUMER)).toMatchObject([
    {
      status: { code: SpanStatusCode.ERROR },
      attributes: { 'verdictq.verdict': 'transient', 'error.type': 'E_DOWN', 'messaging.message.id': id },
    },
    { status: { code: SpanStatusCode.UNSET }, attributes: { 'verdictq.verdict': 'succeeded', 'verdictq.attempt': 2 } },
  ]);
});

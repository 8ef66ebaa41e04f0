// The server's own schemas, so that a change to the API fails this folder's type check.
import type { z } from 'zod';
import type * as outputs from '../src/server/schemas/outputs.ts';

type AfterJson<Value> = Value extends Date
  ? string
  : Value extends object
    ? { [Key in keyof Value]: AfterJson<Value[Key]> }
    : Value;

type Answer<Schema> = AfterJson<z.output<Schema>>;

export type Caller = Answer<typeof outputs.caller>;
export type Health = Answer<typeof outputs.health>;
export type QueueHealth = Health['queues'][number];
export type FailureGroup = Health['failures'][number];
export type Alert = Health['alerts'][number];
export type Job = Answer<typeof outputs.job>;
export type Run = Job['runs'][number];
export type Lane = Answer<typeof outputs.lane>;
export type Schedule = Answer<typeof outputs.schedule>;
export type Policy = Answer<typeof outputs.queuePolicy>;
export type Endpoint = Answer<typeof outputs.endpoint>;
export type Moved = Answer<typeof outputs.moved>;
export type Point = Answer<typeof outputs.activityPoint>;
export type Finding = Answer<typeof outputs.finding>;

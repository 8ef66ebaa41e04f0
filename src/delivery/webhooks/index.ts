export type { WireDetail } from '../http/exchange.ts';
export type { NetworkOptions } from '../http/network.ts';
export type {
  EnableOptions,
  Endpoint,
  EndpointChanges,
  EndpointListOptions,
  EndpointPage,
  Endpoints,
  NewEndpoint,
  RotateOptions,
} from './endpoint-types.ts';
export type {
  CallDelivery,
  Delivery,
  EventDelivery,
  Published,
  PublishOptions,
  RedeliverOptions,
  Reencrypted,
  SendOptions,
  Webhooks,
  WebhooksOptions,
} from './types.ts';
export type { StatusVerdicts } from './verdicts.ts';
export { type ReceivedHeaders, VerificationError, type Verified, type VerifyOptions, verify } from './verify.ts';
export { webhooks } from './webhooks.ts';

export { InformerEventSource, type InformerEventSourceOptions } from './informer-event-source.ts';
export { Mappers, type PrimaryToSecondaryMapper, type SecondaryToPrimaryMapper } from './mappers.ts';
export type { FetchContext } from './external/external-source.ts';
export { CachingInboundEventSource, SimpleInboundEventSource } from './external/inbound-event-sources.ts';
export { ObservableEventSource } from './external/observable-event-source.ts';
export { PerResourcePollingEventSource } from './external/per-resource-polling-event-source.ts';
export { PollingEventSource } from './external/polling-event-source.ts';

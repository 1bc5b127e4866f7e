export { InformerEventSource, type InformerEventSourceOptions } from './informer-event-source.ts';
export { Mappers, type PrimaryToSecondaryMapper, type SecondaryToPrimaryMapper } from './mappers.ts';

export type { RegisteredController } from './controller.ts';
export type { LeaderElectionOptions, ShardingOptions } from './coordination/options.ts';
export type { ExtensionHost, Installation, InstallationTarget, OperatorExtension } from './extension.ts';
export type { OperatorEvent } from './observability/events.ts';
export type { Explanation } from './observability/explain.ts';
export { Operator, type RegisterOptions, type RuntimeInfo } from './operator.ts';
export type { OperatorOptions } from './options.ts';

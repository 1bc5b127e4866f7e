export type { RegisteredController } from '../controller/controller.ts';
export type { LeaderElectionOptions, ShardingOptions } from '../coordination/options.ts';
export type { ExtensionHost, Installation, InstallationTarget, OperatorExtension } from './extension.ts';
export type { OperatorEvent } from '../telemetry/events.ts';
export type { Explanation } from '../telemetry/explain.ts';
export { Operator, type RegisterOptions, type RuntimeInfo } from './operator.ts';
export type { OperatorOptions } from './options.ts';

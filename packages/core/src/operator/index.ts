export type { RegisteredController } from './controller.ts';
export { Operator, type RegisterOptions, type RuntimeInfo } from './operator.ts';
export type { OperatorOptions } from './options.ts';

import { ConfigurationError, type KubernetesObject, type ResourceType } from '@steersman/core';
import { optionSchemas, parseOptions } from '@steersman/core/extension';
import * as z from 'zod';
import type { AdmissionHandler, Operation } from './types.ts';

const operations = (...allowed: Operation[]) => z.array(z.enum(allowed)).min(1).default(['CREATE', 'UPDATE']);

const shared = z.strictObject({
  name: optionSchemas.dnsName.max(63).optional(),
  namespaces: optionSchemas.namespaces.optional(),
  namespaceSelector: optionSchemas.labelSelector.optional(),
  objectSelector: optionSchemas.labelSelector.optional(),
  includeStatus: z.boolean().default(false),
  includeFinalizerRemoval: z.boolean().default(false),
  timeout: optionSchemas.positiveDuration
    .refine((value) => value <= 29_000, 'must be 29 s at most, since the API server waits no longer than 30')
    .prefault('5s'),
  failurePolicy: z.enum(['Fail', 'Ignore']).default('Fail'),
});

const schemas = {
  validate: shared.extend({
    handler: optionSchemas.callback.optional(),
    enforceSchema: z.boolean().optional(),
    operations: operations('CREATE', 'UPDATE', 'DELETE'),
  }),
  mutate: shared.extend({
    handler: optionSchemas.callback,
    operations: operations('CREATE', 'UPDATE'),
    reinvocationPolicy: z.enum(['Never', 'IfNeeded']).optional(),
  }),
};

/** One admission webhook, with its options checked. */
export interface Hook extends z.output<typeof shared> {
  readonly role: keyof typeof schemas;
  readonly type: ResourceType;
  /** Its name in the configuration. Like `path`, it stays the same from release to release of an operator. */
  readonly name: string;
  readonly path: string;
  readonly operations: Operation[];
  readonly handler?: AdmissionHandler<KubernetesObject> | undefined;
  readonly enforceSchema?: boolean | undefined;
  readonly reinvocationPolicy?: string | undefined;
}

/** @throws ConfigurationError if an option is wrong. */
export function resolveHook(role: Hook['role'], type: ResourceType, given: unknown): Hook {
  parseOptions(optionSchemas.resourceType, type, `The first argument of ${role}()`);
  const subject = `${role}(${type.kind})`;
  if (typeof given === 'function')
    throw new ConfigurationError(`${subject} takes options: write { handler(object, request) { … } }.`);
  const options = parseOptions(schemas[role], given, subject);
  const name = `${options.name ?? role}.${type.id}`;
  const hook = { ...options, role, type, name, path: `/${role}/${name}` } as Hook;
  const refuse = (problem: string): never => {
    throw new ConfigurationError(`${subject}: ${problem}.`);
  };
  if (!hook.handler && !hook.enforceSchema) refuse('give a "handler", or set "enforceSchema"');
  if (hook.enforceSchema && !type.spec && !(type.status && hook.includeStatus))
    refuse('"enforceSchema" needs a type from defineResource() that has a "spec"');
  if (type.scope === 'Cluster' && type.id !== 'namespaces.v1' && (hook.namespaces ?? hook.namespaceSelector))
    refuse(`a ${type.kind} is cluster-scoped, so choose its objects with "objectSelector"`);
  return hook;
}

/** The path of the replica count, if the hook must also see `/scale`, which would otherwise bypass it. */
export function scaledPath({ role, type, operations }: Hook): string[] | undefined {
  if (role !== 'validate' || !operations.includes('UPDATE')) return undefined;
  return type.definition?.scale?.specReplicasPath.split('.').slice(1);
}

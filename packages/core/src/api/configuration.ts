import * as z from 'zod';
import { ConfigurationError } from '../util/errors.ts';
import { isJsonObject } from '../util/json.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { parseOptions } from '../util/parse-options.ts';
import { qualifiedName } from '../resource/resource-type.ts';
import {
  callback,
  dnsName,
  filterShape,
  finalizerName,
  namespacesSchema,
  optionalLimit,
  permissionsSchema,
  positiveDuration,
  resourceTypeSchema,
  selectorShape,
} from './option-schemas.ts';
import type { ResolvedConfiguration } from './options.ts';

const unlimitedIfNegative = (count: number): number => (count < 0 ? Infinity : count);

/** The options of `ControllerDefaults`, with their defaults. */
export const controllerDefaultsShape = {
  namespaces: namespacesSchema.default('all'),
  namespaceSelector: selectorShape.labelSelector,
  retry: z
    .strictObject({
      initialInterval: positiveDuration.prefault('500ms'),
      intervalMultiplier: z.number().min(1).default(2),
      maxInterval: optionalLimit.prefault('5m'),
      maxAttempts: z.int().min(-1).transform(unlimitedIfNegative).prefault(-1),
      delay: callback.optional(),
    })
    .refine(({ initialInterval, maxInterval }) => initialInterval <= maxInterval, {
      path: ['initialInterval'],
      message: 'is longer than "retry.maxInterval", which is 5 minutes unless set; raise that too',
    })
    .prefault({}),
  rateLimit: z
    .strictObject({ maxReconciliations: z.int().min(1), within: positiveDuration.prefault('10s') })
    .optional(),
  maxReconciliationInterval: optionalLimit.prefault('10h'),
  concurrency: z.int().min(1).default(32),
  timeout: optionalLimit.prefault('10m'),
};

/** All options of a controller. */
export const controllerSchema = z
  .strictObject({
    resource: resourceTypeSchema,
    name: dnsName.optional(),
    finalizerName: finalizerName.optional(),
    formerFinalizerNames: z.array(finalizerName).optional(),
    fieldManager: z
      .string()
      .regex(/^[!-~]{1,128}$/, 'must be 1 to 128 printable characters, with no space')
      .optional(),
    generationAwareEventProcessing: z.boolean().default(true),
    defaultFilters: z.boolean().default(true),
    triggerReconcilerOnAllEvents: z.boolean().default(false),
    manageStatus: z.boolean().optional(),
    metadataOnly: z.boolean().optional(),
    transform: callback.optional(),
    paused: callback.optional(),
    permissions: permissionsSchema.optional(),
    ...selectorShape,
    ...filterShape,
    ...controllerDefaultsShape,
  })
  .omit({ onDeleteFilter: true });

/** Lays sets of options over each other, the later winning. Those in `groups` merge setting by setting. */
export function mergeOptions(
  layers: readonly (object | undefined)[],
  groups: readonly string[],
): Record<string, unknown> {
  const merged: Record<string, unknown> = {};
  for (const [key, value] of layers.flatMap((layer) => Object.entries(layer ?? {}) as [string, unknown][])) {
    const earlier = merged[key];
    if (groups.includes(key) && isJsonObject(earlier) && isJsonObject(value)) {
      merged[key] = mergeOptions([earlier, value], []);
    } else if (value !== undefined) {
      merged[key] = value;
    }
  }
  return merged;
}

/** Merges a controller's options from the weakest layer to the strongest, checks them, and derives its names. */
export function resolveConfiguration<P extends KubernetesObject>(
  layers: readonly (object | undefined)[],
): ResolvedConfiguration<P> {
  const merged = mergeOptions(layers, ['retry', 'rateLimit']);
  if (!('resource' in merged)) {
    throw new ConfigurationError(
      'The reconciler has no "resource" option. Decorate its class with @ControllerConfiguration({ resource }), ' +
        'or call register(reconciler, { resource }).',
    );
  }
  const label = merged.name ?? resourceTypeSchema.safeParse(merged.resource).data?.id;
  const subject = typeof label === 'string' ? `Controller "${label}"` : 'Controller';
  const options = parseOptions(controllerSchema, merged, subject);
  const { resource } = options;
  const isOwn = resource.origin === 'own';
  if (!isOwn && options.name === undefined) {
    throw new ConfigurationError(
      `${subject}: option "name" is required, because other operators may serve ${resource.kind} too, and this ` +
        `one's finalizer and field manager must differ from theirs. Choose a name that will not change.`,
    );
  }
  if (!isOwn && options.manageStatus) {
    throw new ConfigurationError(
      `${subject}: option "manageStatus" is only for kinds that this operator defines. ` +
        `Set the status in reconcile() and return UpdateControl.patchStatus().`,
    );
  }
  if (isOwn && resource.status && options.metadataOnly && options.manageStatus !== false) {
    throw new ConfigurationError(
      `${subject}: option "metadataOnly" hides the status, which this controller needs to keep Ready and ` +
        `observedGeneration. Use "transform" instead, or set "manageStatus" to false.`,
    );
  }
  const name = options.name ?? resource.id;
  const resolved = {
    ...options,
    name,
    fieldManager: options.fieldManager ?? (isOwn ? qualifiedName(resource) : name).slice(0, 128),
    finalizerName: options.finalizerName ?? defaultFinalizerOf({ name, resource }),
  };
  return resolved as unknown as ResolvedConfiguration<P>;
}

/** The name of a controller's finalizer, unless `finalizerName` sets another. */
export function defaultFinalizerOf({
  name,
  resource,
}: Pick<ResolvedConfiguration, 'name' | 'resource'>): string {
  return `${resource.origin === 'own' ? qualifiedName(resource) : `${name}.steersman.dev`}/finalizer`;
}

/** The controller's name without the version of its kind. It is stored in clusters, where it outlasts that version. */
export function storedNameOf({
  name,
  resource,
  fieldManager,
}: Pick<ResolvedConfiguration, 'name' | 'resource' | 'fieldManager'>): string {
  return name === resource.id ? fieldManager : name;
}

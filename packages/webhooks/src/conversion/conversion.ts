import {
  ConfigurationError,
  toCustomResourceDefinition,
  type KubernetesObject,
  type ResourceType,
} from '@steersman/core';
import {
  field,
  isJsonObject,
  jsonCopy,
  jsonEqual,
  keyOf,
  optionSchemas,
  parseOptions,
  toError,
  type Checked,
  type JsonObject,
  type KeepLiterals,
  type UnknownField,
} from '@steersman/core/extension';
import * as z from 'zod';
import { withRequiredFields, type SchemaNode } from './required-fields.ts';

/**
 * What a conversion function returns: the `spec` and `status` in the other version. `status` has to be named even
 * where it is `undefined`, so that it is not forgotten. Labels and annotations are laid over the object's own, and
 * `undefined` removes one.
 */
export type Converted<T> = {
  [K in Exclude<keyof T, keyof KubernetesObject> & string]: T[K];
} & { metadata?: { [K in 'labels' | 'annotations']?: Record<string, string | undefined> } };

/** What a conversion function may return: `D`, if it is a `T` with no unknown field. */
type CheckedConversion<D, T> = [UnknownField<D, T>] extends [never]
  ? Checked<D, T>
  : NoInfer<UnknownField<D, T>>;

type Step = (object: KubernetesObject) => unknown;

const stepsSchema = z.strictObject({ toHub: optionSchemas.callback, fromHub: optionSchemas.callback });

/**
 * The versions of one kind, and how to get from each to the others: every spoke converts to and from the hub.
 *
 * @example
 * ```ts
 * import { defineResource } from '@steersman/core';
 * import { Conversion } from '@steersman/webhooks';
 * import * as z from 'zod';
 *
 * const names = { group: 'example.com', kind: 'Site' } as const;
 * const V1 = defineResource({ ...names, version: 'v1', spec: z.object({ url: z.string() }) });
 * const V2 = defineResource({ ...names, version: 'v2', storage: true, spec: z.object({ link: z.string() }) });
 *
 * const conversion = new Conversion(V2).spoke(V1, {
 *   toHub: ({ spec }) => ({ spec: { link: spec.url } }),
 *   fromHub: ({ spec }) => ({ spec: { url: spec.link } }),
 * });
 * ```
 */
export class Conversion<
  Hub extends KubernetesObject = KubernetesObject,
  HubInput extends KubernetesObject = KubernetesObject,
> {
  /** The version that the others convert through. It need not be the stored one. */
  readonly hub: ResourceType<Hub, HubInput>;
  readonly #spokes = new Map<string, { type: ResourceType; toHub: Step; fromHub: Step }>();
  readonly #schemas = new Map<ResourceType, SchemaNode>();

  constructor(hub: ResourceType<Hub, HubInput>) {
    parseOptions(optionSchemas.resourceType, hub, 'The hub of a Conversion');
    this.hub = hub;
  }

  /** Every version, the hub first. */
  get versions(): ResourceType[] {
    return [this.hub, ...[...this.#spokes.values()].map(({ type }) => type)];
  }

  /**
   * Adds a version. Both functions are pure and synchronous, and get the object as it is stored, unchecked by zod.
   *
   * @throws ConfigurationError if the version is there already.
   */
  spoke<
    Spoke extends KubernetesObject,
    SpokeInput extends KubernetesObject,
    Up extends KeepLiterals,
    Down extends KeepLiterals,
  >(
    type: ResourceType<Spoke, SpokeInput>,
    steps: {
      toHub: (object: NoInfer<Spoke>) => CheckedConversion<Up, Converted<HubInput>>;
      fromHub: (object: Hub) => CheckedConversion<Down, NoInfer<Converted<SpokeInput>>>;
    },
  ): this {
    parseOptions(optionSchemas.resourceType, type, 'The first argument of spoke()');
    if (this.versions.some(({ apiVersion }) => apiVersion === type.apiVersion))
      throw new ConfigurationError(`spoke(${type.id}): the conversion has ${type.apiVersion} already.`);
    parseOptions(stepsSchema, steps, `spoke(${type.id})`);
    this.#spokes.set(type.apiVersion, { type, toHub: steps.toHub as Step, fromHub: steps.fromHub as Step });
    return this;
  }

  /** The object in another version, as the webhook would return it. The argument is left alone. */
  convert<T extends KubernetesObject>(object: KubernetesObject, to: ResourceType<T>): T {
    if (object.apiVersion === to.apiVersion) return object as T;
    const source = this.#spokeOf(object.apiVersion);
    const target = this.#spokeOf(to.apiVersion);
    const inHub = source ? this.#step(source.toHub, object, source.type, this.hub) : object;
    return (target ? this.#step(target.fromHub, inHub, this.hub, target.type) : inHub) as T;
  }

  /** The spoke of an API version, or `undefined` for the hub's version. */
  #spokeOf(apiVersion: string) {
    const spoke = this.#spokes.get(apiVersion);
    if (spoke || apiVersion === this.hub.apiVersion) return spoke;
    throw new Error(`${this.hub.kind} has no conversion for ${apiVersion}. Add it with spoke().`);
  }

  #step(step: Step, object: KubernetesObject, from: ResourceType, to: ResourceType): KubernetesObject {
    let result: unknown;
    try {
      result = this.#call(step, object, from);
      if (!isJsonObject(result) || typeof result.then === 'function') {
        // Left alone, a promise that rejects would end the process.
        Promise.resolve(result).catch(() => {});
        throw new TypeError('A conversion function must return { spec, status }, and must not be async.');
      }
    } catch (error) {
      throw new Error(
        `${from.kind} "${keyOf(object.metadata)}" cannot be converted from ${from.version} to ${to.version}: ` +
          toError(error).message,
        { cause: error },
      );
    }
    const metadata = { ...object.metadata };
    for (const key of ['labels', 'annotations'] as const) {
      const entries = field(result.metadata, key);
      if (!isJsonObject(entries)) continue;
      const merged = jsonCopy({ ...metadata[key], ...entries }) as Record<string, string>;
      if (Object.keys(merged).length > 0) metadata[key] = merged;
      else delete metadata[key];
    }
    return { ...object, ...result, apiVersion: to.apiVersion, kind: object.kind, metadata };
  }

  /**
   * During a server-side apply the API server may also convert the object with the applier's fields taken out, the whole
   * `spec` perhaps. A function that trips over that gets empty values in their place, as one in Go would.
   */
  #call(step: Step, object: KubernetesObject, from: ResourceType): unknown {
    try {
      return step(jsonCopy(object));
    } catch (error) {
      const completed = withRequiredFields(object, this.#schemaOf(from)) as JsonObject & KubernetesObject;
      if (jsonEqual(completed, object)) throw error;
      return step(jsonCopy(completed));
    }
  }

  #schemaOf(type: ResourceType): SchemaNode {
    let schema = this.#schemas.get(type);
    if (!schema) {
      schema = toCustomResourceDefinition(type).spec.versions[0]?.schema?.openAPIV3Schema as SchemaNode;
      this.#schemas.set(type, schema);
    }
    return schema;
  }
}

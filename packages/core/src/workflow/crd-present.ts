import type { Context } from '../api/context.ts';
import type { SourceOwner } from '../api/event-source.ts';
import type { ConditionDetails } from '../api/workflow.ts';
import { discoverKind, type ServedKind } from '../client/discovery.ts';
import { isConditionTrue } from '../resource/conditions.ts';
import { CustomResourceDefinition } from '../resource/kinds.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { qualifiedName, type ResourceType } from '../resource/resource-type.ts';
import { InformerEventSource } from '../source/informer-event-source.ts';
import { Mappers } from '../source/mappers.ts';
import { TerminalError } from '../util/errors.ts';

/** For how many milliseconds the server's answer about a guessed plural is reused. */
const DISCOVERY_LIFETIME = 600_000;

/** Watches one CRD by its name. */
class DefinitionSource<P extends KubernetesObject> extends InformerEventSource<CustomResourceDefinition, P> {
  #discovery: { readonly expiresAt: number; readonly served: Promise<ServedKind | undefined> } | undefined;

  /** The kind's real plural, if the server serves it. A CRD with another plural has another name, so no event shows it. */
  async discoverPlural(type: ResourceType): Promise<string | undefined> {
    const host = this.running?.host;
    if (!host || host.runtime.pool.environment.isUnitRun) return undefined;
    const now = host.clock.now();
    if (!this.#discovery || this.#discovery.expiresAt <= now)
      this.#discovery = {
        expiresAt: now + DISCOVERY_LIFETIME,
        served: discoverKind(host.runtime.pool.connection, type),
      };
    return (await this.#discovery.served)?.name;
  }
}

type DefinitionWatch<P extends KubernetesObject> = Required<SourceOwner<P, DefinitionSource<P>>>;

/** The watches by the CRD's name, so that all conditions on one CRD share a source. They hold no state. */
const watches = new Map<string, unknown>();

function watchOf<P extends KubernetesObject>(name: string): DefinitionWatch<P> {
  const watch: DefinitionWatch<P> = (watches.get(name) as DefinitionWatch<P> | undefined) ?? {
    name: `crd:${name}`,
    createEventSource: () =>
      new DefinitionSource<P>(CustomResourceDefinition, {
        fieldSelector: `metadata.name=${name}`,
        secondaryToPrimaryMapper: Mappers.toAllPrimaries(),
        onUpdateFilter: (now, before) => servedVersions(now).join() !== servedVersions(before).join(),
        // Schemas and the last-applied annotation can take hundreds of kilobytes, so they are not cached.
        transform: ({ metadata, spec, status }) => ({
          metadata: { name, deletionTimestamp: metadata.deletionTimestamp },
          spec: { ...spec, versions: spec.versions.map((version) => ({ ...version, schema: undefined })) },
          status,
        }),
      }),
  };
  watches.set(name, watch);
  return watch;
}

function servedVersions(definition: CustomResourceDefinition | undefined): string[] {
  if (!definition || definition.metadata.deletionTimestamp || !isConditionTrue(definition, 'Established'))
    return [];
  return definition.spec.versions.filter(({ served }) => served).map(({ name }) => name);
}

/**
 * An `activationCondition` that is met while the cluster serves the kind. It watches that one CRD, so primaries
 * run again whenever it arrives or goes; the operator needs `list` and `watch` on it.
 *
 * @example
 * ```ts
 * import { crdPresent, createWorkflow, KubernetesDependentResource, untypedResource } from '@steersman/core';
 *
 * const PodMonitor = untypedResource({ apiVersion: 'monitoring.coreos.com/v1', kind: 'PodMonitor' });
 * const monitor = new KubernetesDependentResource(PodMonitor, { desired: () => ({ spec: { selector: {} } }) });
 * createWorkflow({ dependents: [{ dependent: monitor, activationCondition: crdPresent(PodMonitor) }] });
 * ```
 */
export function crdPresent(
  type: ResourceType,
): <P extends KubernetesObject>(primary: P, context: Context<P>) => Promise<ConditionDetails> {
  const name = qualifiedName(type);
  // Discovery may correct the type in place later on.
  const guess = type.guessed?.plural ? type.plural : undefined;
  const condition = async <P extends KubernetesObject>(
    _: P,
    context: Context<P>,
  ): Promise<ConditionDetails> => {
    const source = await context.eventSources.of(watchOf<P>(name));
    const met = servedVersions(source.get({ name })).includes(type.version);
    const plural = guess && !met ? await source.discoverPlural(type) : undefined;
    if (plural && plural !== guess) {
      throw new TerminalError(
        `crdPresent() looks for the CRD ${name}, but the plural of ${type.kind} is "${plural}". Give untypedResource() that "plural".`,
      );
    }
    return met ? { met } : { met, message: `the cluster does not serve ${name} in version ${type.version}` };
  };
  return Object.assign(condition, { sourceOwner: watchOf(name) });
}

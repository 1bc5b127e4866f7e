import type { ResourceEventSource, SecondarySource } from '../../api/event-source.ts';
import { ConfigurationError } from '../../util/errors.ts';
import { isNewerVersion, keyOf, type KubernetesObject } from '../../resource/object.ts';
import { reductionOf } from '../../resource/partial-copy.ts';
import { isResourceType, type ResourceType } from '../../resource/resource-type.ts';
import { declarationOf, type EventSourceRegistry } from '../../source/registry.ts';

/** What a run asks for: a kind, perhaps with a source's name; or a source or a dependent. */
export interface SecondaryQuery<P extends KubernetesObject> {
  readonly registry: EventSourceRegistry<P>;
  readonly primary: P;
  readonly from: object;
  readonly sourceName: string | undefined;
}

/** The primary's secondary resources. An object that several sources hold appears once, in its newest version. */
export function findSecondaries<P extends KubernetesObject>(query: SecondaryQuery<P>): unknown[] {
  const { registry, primary, from } = query;
  if (!isResourceType(from)) {
    const source = registry.peek(from) as ResourceEventSource<unknown, P> | undefined;
    if (source) return source.getSecondaryResources(primary);
    const { name } = from as { name?: string };
    throw new ConfigurationError(
      declarationOf(from as SecondarySource<unknown, P>).kind === 'source'
        ? `This controller does not have that event source. Return it from prepareEventSources(), or use the ` +
            `source that context.eventSources.register() resolves to.`
        : `The dependent "${name}" is not watched by this controller. ` +
            `Put it in the workflow, or return it from prepareEventSources().`,
    );
  }
  const newest = new Map<string, KubernetesObject>();
  for (const object of sourcesOf(query, from).flatMap(([, source]) =>
    source.getSecondaryResources(primary),
  )) {
    const key = `${keyOf(object.metadata)} ${object.metadata.uid}`;
    const known = newest.get(key);
    if (!known || isBetter(object, known)) newest.set(key, object);
  }
  return [...newest.values()];
}

/** The primary's one secondary resource. It refuses to guess among several sources or objects. */
export function findSecondary<P extends KubernetesObject>(query: SecondaryQuery<P>): unknown {
  const { from } = query;
  const sources = isResourceType(from) ? sourcesOf(query, from) : [];
  const subject = isResourceType(from) ? from.kind : 'that source';
  if (sources.length > 1) {
    throw new ConfigurationError(
      `Several sources hold ${subject} objects: ${namesOf(sources)}. Pass the dependent or the source itself to ` +
        `getSecondaryResource(), or its name as the second argument.`,
    );
  }
  const found = findSecondaries(query);
  if (found.length <= 1) return found[0];
  throw new Error(
    `This primary has ${found.length} secondary resources of ${subject}. Use getSecondaryResources().`,
  );
}

/** The newer copy is better. If both have one version, a whole copy is better than one that its source has reduced. */
function isBetter(copy: KubernetesObject, than: KubernetesObject): boolean {
  const [version = '', other = ''] = [copy.metadata.resourceVersion, than.metadata.resourceVersion];
  return version === other ? reductionOf(than) !== undefined : isNewerVersion(version, other);
}

function sourcesOf<P extends KubernetesObject>(
  { registry, sourceName }: SecondaryQuery<P>,
  type: ResourceType,
): [string, ResourceEventSource<KubernetesObject, P>][] {
  const all = registry.holding(type);
  const chosen = all.filter(([name]) => sourceName === undefined || name === sourceName);
  if (chosen.length > 0) return chosen;
  throw new ConfigurationError(
    all.length > 0
      ? `No ${type.kind} source is named "${sourceName}". There are: ${namesOf(all)}.`
      : `This controller does not watch ${type.plural}. Add a dependent or an InformerEventSource for ${type.kind}, ` +
          `or read it with context.get() or context.list().`,
  );
}

function namesOf(sources: [string, unknown][]): string {
  return sources.map(([name]) => `"${name}"`).join(', ');
}

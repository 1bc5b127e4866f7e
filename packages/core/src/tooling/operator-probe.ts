import type { InformerPool } from '../cache/informer-pool.ts';
import type { Informer } from '../cache/informer.ts';
import { resolveContext } from '../client/auth/kube-config.ts';
import type { Connection, Interceptor } from '../client/transport/connection.ts';
import { STATE_KEY } from '../dependent/external/state-format.ts';
import { isExternalSource } from '../dependent/object-source.ts';
import { HOLDS_DATA, holdsData } from '../dependent/kubernetes/holds-data.ts';
import { KubernetesDependent } from '../dependent/kubernetes/kubernetes-dependent.ts';
import { ManifestsDependentResource } from '../dependent/manifests/manifests-dependent.ts';
import type { KubernetesObjectOptions } from '../dependent/kubernetes/options.ts';
import { hasKeepPolicy } from '../dependent/manifests/manifest-groups.ts';
import { untypedResource } from '../resource/define-resource.ts';
import { mayRetain } from '../dependent/kubernetes/retention.ts';
import { valueAt } from '../util/json.ts';
import { keyOf, type KubernetesObject, type ResourceID } from '../resource/object.ts';
import { FleetDependentResource } from '../fleet/fleet-dependent.ts';
import { DEPENDENT_ANNOTATION, MEMBER_MARK_PREFIX, STATE_FINALIZER } from '../resource/stored-names.ts';
import { ExternalSource } from '../source/external/external-source.ts';
import type { Manager } from '../manager/manager.ts';
import type { Operator } from '../manager/operator.ts';
import { dependentsOf } from './access.ts';

const IN_MEMBER = new RegExp(`^${MEMBER_MARK_PREFIX}[^:]*:[^:]*:`);

/** What the operator has been told about one of its objects. */
export interface ObjectPolicy {
  /** It holds the framework's own record of external resources. */
  readonly isState: boolean;
  /** Its kind is one that holds data, such as a PersistentVolumeClaim. */
  readonly holdsData: boolean;
  /** Its dependent leaves it in place when the spec no longer asks for it. */
  readonly outlivesSpec: boolean;
  /** Its dependent leaves it in place when the primary is deleted. */
  readonly outlivesPrimary: boolean;
  /** Some or all of its fields keep their first value, or are left to others. */
  readonly keepsFields: boolean;
}

/** Resolves once the operator is idle and has sent the Events that its runs recorded. */
export async function quiesce(operator: Operator): Promise<void> {
  await operator.manager.group.idle();
  await operator.manager.group.flushEvents();
}

/** The view from inside an operator that `explore()` needs: whether it is idle, and a way to kill it. */
export class OperatorProbe {
  readonly #manager: Manager;

  constructor(operator: Operator) {
    this.#manager = operator.manager;
  }

  /** The `kubeConfig` option, as it was given. */
  get kubeConfig(): unknown {
    return this.#manager.options.kubeConfig;
  }

  get hasExtensions(): boolean {
    return this.#manager.extensions.length > 0;
  }

  get informers(): Informer[] {
    return this.#pools.flatMap((pool) => pool.all());
  }

  get #pools(): InformerPool[] {
    const { pool, members } = this.#manager;
    return [pool, ...[...members.clusters.values()].map((member) => member.pool)];
  }

  /** Whether a run is under way or waits for a worker, or a source is asking an external service. */
  get isBusy(): boolean {
    if (this.#pools.some(({ onDemand }) => onDemand.isFetching)) return true;
    return this.#manager.controllers.some(
      ({ processor: { counts }, sources, isStarted }) =>
        counts.running > 0 ||
        (counts.queued > 0 && isStarted) ||
        sources.list.some((source) => {
          const poller = isExternalSource(source) ? source.poller : source;
          return poller instanceof ExternalSource && poller.isFetching;
        }),
    );
  }

  /** Whether the `deletionPolicy` of an external dependent may keep its resources. */
  get retainsExternalResources(): boolean {
    return this.#manager.controllers
      .flatMap(dependentsOf)
      .some((dependent) => 'mayRetain' in dependent && dependent.mayRetain === true);
  }

  /** Whether a primary is owed a run that a rate limit, or the hot-loop limiter, holds back. */
  get hasPostponedRun(): boolean {
    return this.#manager.controllers.some(({ primaries, processor }) =>
      [...primaries.cache.values()].some(({ key }) => processor.stateOf(key)?.timer === 'postponed'),
    );
  }

  /** Whether the controller of this name will try the primary's failed run again. */
  isRetrying(controller: string, primary: ResourceID): boolean {
    const found = this.#manager.controllers.find(({ configuration }) => configuration.name === controller);
    return found?.processor.stateOf(keyOf(primary))?.timer === 'retry';
  }

  /** Passes each of the operator's requests to `interceptor`. */
  intercept(interceptor: Interceptor): void {
    const { pool, members } = this.#manager;
    pool.connection.interceptor = interceptor;
    const { connect } = members;
    const serverOf = ({ kubeConfig }: Connection): string => resolveContext(kubeConfig).cluster.server;
    members.connect = (kubeConfig, member) => {
      const connection = connect(kubeConfig, member);
      // Any other could be a real cluster, and its objects would be missing from the states that are compared.
      if (serverOf(connection) !== serverOf(pool.connection)) {
        throw new Error(
          'In explore(), each member has to be the test cluster itself. Give each a kubeconfig with a namespace of its own.',
        );
      }
      return Object.assign(connection, { interceptor });
    };
  }

  /** Starts no further run, and aborts those under way without waiting for them. */
  abortRuns(reason: Error): void {
    this.#manager.group.deactivate(reason);
  }

  policyOf(object: KubernetesObject): ObjectPolicy {
    const { annotations, finalizers } = object.metadata;
    const name = annotations?.[DEPENDENT_ANNOTATION]?.split('@')[0]?.replace(IN_MEMBER, '');
    const dependent = this.#manager.controllers
      .flatMap(dependentsOf)
      .flatMap((each) =>
        each instanceof FleetDependentResource
          ? each.settings.workflow.graph.nodes.map((node) => node.dependent)
          : [each],
      )
      .find(
        (each) =>
          each.name === name &&
          (each instanceof ManifestsDependentResource ||
            (each instanceof KubernetesDependent && each.resourceType.kind === object.kind)),
      );
    const isManifest = dependent instanceof ManifestsDependentResource;
    const options: Pick<
      KubernetesObjectOptions<KubernetesObject, KubernetesObject>,
      'createOnly' | 'cede' | 'fixedAtCreation' | 'prune' | 'deletionPolicy'
    > = isManifest || dependent instanceof KubernetesDependent ? dependent.options : {};
    const isKept = isManifest && hasKeepPolicy(object);
    const hasStateKey = !dependent && valueAt(object, ['data', STATE_KEY]) !== undefined;
    const isState = name !== undefined && (hasStateKey || Boolean(finalizers?.includes(STATE_FINALIZER)));
    return {
      isState,
      holdsData: HOLDS_DATA.has(object.kind ?? ''),
      outlivesSpec: isManifest
        ? isKept || holdsData(untypedResource({ apiVersion: object.apiVersion, kind: object.kind }), options)
        : dependent instanceof KubernetesDependent && dependent.holdsData,
      outlivesPrimary: isState ? this.retainsExternalResources : isKept || mayRetain(options),
      keepsFields: Boolean(
        options.createOnly || options.cede || options.fixedAtCreation || 'match' in options,
      ),
    };
  }
}

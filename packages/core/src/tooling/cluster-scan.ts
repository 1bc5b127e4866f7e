import type { KubeConfigSource } from '../client/auth/kube-config.ts';
import { isApiError } from '../client/errors.ts';
import { directClient } from '../client/create-client.ts';
import { discoverKinds } from '../client/discovery.ts';
import { objectPath } from '../client/paths.ts';
import { listAll, readObject, type Collection } from '../client/reads.ts';
import { Connection } from '../client/transport/connection.ts';
import { parseLabelSelector } from '../cache/selectors.ts';
import type { Controller } from '../controller/controller.ts';
import { sharesLeaseName } from '../coordination/lease-names.ts';
import type { Operator } from '../manager/operator.ts';
import { CustomResourceDefinition, Lease, Namespace } from '../resource/kinds.ts';
import { qualifiedName, resourceType, type ResourceType } from '../resource/resource-type.ts';
import { MANAGED_BY_LABEL, ORPHAN_MARKER_PREFIX } from '../resource/stored-names.ts';
import { systemClock } from '../util/clock.ts';
import {
  ObjectClassifier,
  type ClassifierOptions,
  type ScannedObject,
  type Selection,
} from './object-classifier.ts';

/** What an operator has in a cluster. */
export interface ClusterScan {
  /** All objects of its own kinds and of its primaries' kinds, and all that its dependents have written. */
  readonly items: readonly ScannedObject[];
  /** For each kind that could not be searched, its name and the reason. */
  readonly unread: readonly {
    readonly name: string;
    readonly reason: string;
    readonly isEssential: boolean;
  }[];
}

/** Where to look. */
export interface ScanOptions extends ClassifierOptions {
  readonly kubeConfig: KubeConfigSource;
  /** Also takes in every object that has an owner, so that the garbage collector's work can be foreseen. */
  readonly withOwned?: boolean;
}

/** Events are many, and belong to nobody. */
const NEVER_SEARCHED = ['events', 'events.events.k8s.io'];
const KINDS_AT_ONCE = 8;

/**
 * Searches every kind that the cluster serves, and not only those that this release uses, because an earlier release
 * may have used others. It only reads.
 */
export async function scanCluster(operator: Operator, options: ScanOptions): Promise<ClusterScan> {
  const connection = new Connection({ kubeConfig: options.kubeConfig, clock: systemClock });
  try {
    // While a CRD is being deleted, discovery leaves out `patch`, although the server still accepts it.
    const types = await discoverKinds(connection, ['list', 'delete']);
    const classifier = new ObjectClassifier(operator, options, await leasesOf(operator, connection, options));
    const search = new Search(connection, classifier, options.withOwned ?? false);
    const found: ScannedObject[][] = [];
    const unread: ClusterScan['unread'][number][] = [];
    const remaining = types.values();
    const work = async (): Promise<void> => {
      for (const type of remaining) {
        const name = qualifiedName(type);
        if (NEVER_SEARCHED.includes(name) && !classifier.isEssential(name)) continue;
        try {
          found.push(await search.objectsOf(type));
        } catch (error) {
          if (!isApiError(error) || error.code === 401) throw error;
          // A kind that has gone since the discovery has no objects.
          if (error.code !== 404)
            unread.push({ name, reason: error.message, isEssential: classifier.isEssential(name) });
        }
      }
    };
    await Promise.all(Array.from({ length: KINDS_AT_ONCE }, work));
    return {
      items: found.flat().toSorted((a, b) => (a.title < b.title ? -1 : 1)),
      unread: unread.toSorted((a, b) => (a.name < b.name ? -1 : 1)),
    };
  } finally {
    await connection.close();
  }
}

/** The operator's Leases, if the user may list them. Their name is unknown if only the Deployment turns them on. */
async function leasesOf(operator: Operator, connection: Connection, options: ScanOptions): Promise<Lease[]> {
  const { leaseCache } = operator.manager;
  const namespace = leaseCache?.options.leaseNamespace ?? options.namespace;
  try {
    const leases = await directClient(connection, { namespace, fieldManager: 'steersman' }).list(Lease);
    return leases.filter((lease) => !leaseCache || sharesLeaseName(lease, leaseCache.leaseNames));
  } catch (error) {
    if (isApiError(error, 403)) return [];
    throw error;
  }
}

/** Lists one operator's objects, a kind at a time. */
class Search {
  readonly #connection: Connection;
  readonly #classifier: ObjectClassifier;
  readonly #withOwned: boolean;

  constructor(connection: Connection, classifier: ObjectClassifier, withOwned: boolean) {
    this.#connection = connection;
    this.#classifier = classifier;
    this.#withOwned = withOwned;
  }

  async objectsOf(discovered: ResourceType): Promise<ScannedObject[]> {
    const classifier = this.#classifier;
    const name = qualifiedName(discovered);
    const isWhole = classifier.isEssential(name) || this.#withOwned;
    if (!isWhole && classifier.managedBy.length === 0) return [];
    const type = classifier.isOwnKind(name)
      ? await inStorageVersion(this.#connection, discovered)
      : discovered;
    const selections = await Promise.all(
      classifier.controllersOf(name).map((each) => this.#selectionOf(each)),
    );
    const labelSelector =
      isWhole || classifier.mayBeReferredTo(name)
        ? undefined
        : `${MANAGED_BY_LABEL} in (${classifier.managedBy.join()})`;
    return this.#list({ type, labelSelector }, (metadata, managedFields) => {
      // A marker has to keep its owner reference, and goes with its primary.
      if (metadata.name.startsWith(ORPHAN_MARKER_PREFIX)) return undefined;
      const object = classifier.classify(type, metadata, managedFields, selections);
      const isOwned = this.#withOwned && metadata.ownerReferences?.length;
      const matters = classifier.isEssential(name) || object.marks || isOwned || object.finalizers.length > 0;
      return matters ? object : undefined;
    });
  }

  async #selectionOf(controller: Controller): Promise<Selection> {
    const { resource: type, labelSelector = '', fieldSelector, namespaceSelector } = controller.configuration;
    const namespaces = this.#classifier.namespacesOf(controller);
    const withLabels = namespaceSelector
      ? new Set(await this.#list({ type: Namespace, labelSelector: namespaceSelector }, ({ name }) => name))
      : undefined;
    const hasLabels = parseLabelSelector(labelSelector);
    // The fields are not among the metadata, so the server has to select.
    const withFields = fieldSelector
      ? new Set(await this.#list({ type, fieldSelector }, ({ uid }) => uid))
      : undefined;
    return {
      controller,
      selects: (metadata) =>
        (namespaces === 'all' || !metadata.namespace || namespaces.includes(metadata.namespace)) &&
        (!withLabels || !metadata.namespace || withLabels.has(metadata.namespace)) &&
        hasLabels({ apiVersion: type.apiVersion, kind: type.kind, metadata }) &&
        (withFields?.has(metadata.uid) ?? true),
    };
  }

  /** Lists in all namespaces. A user who may not do that gets the controllers' namespaces, if those are fixed. */
  async #list<Item>(
    collection: Collection,
    keep: (metadata: ScannedObject['metadata'], managedFields: Buffer | undefined) => Item | undefined,
  ): Promise<Item[]> {
    const listIn = async (namespace?: string): Promise<Item[]> => {
      const { items } = await listAll(
        this.#connection,
        { ...collection, namespace, metadataOnly: true },
        (object) => keep(object.metadata as ScannedObject['metadata'], object.managedFields),
      );
      return items.filter((item) => item !== undefined);
    };
    try {
      return await listIn();
    } catch (error) {
      const scopes = this.#classifier.controllers.map((each) => this.#classifier.namespacesOf(each));
      // An uninstall must not take a part of the cluster for the whole.
      const mayNarrow = !this.#withOwned && collection.type.scope === 'Namespaced' && !scopes.includes('all');
      if (!isApiError(error, 403) || !mayNarrow) throw error;
      return (await Promise.all([...new Set(scopes.flat())].map(listIn))).flat();
    }
  }
}

/** A custom kind in the version that is stored, which can be read while its conversion webhook is down. */
async function inStorageVersion(connection: Connection, type: ResourceType): Promise<ResourceType> {
  const path = objectPath(CustomResourceDefinition, undefined, qualifiedName(type));
  const crd = await readObject<CustomResourceDefinition>(connection, path).catch((error: unknown) => {
    if (!isApiError(error, 403)) throw error;
  });
  const stored = crd?.spec.versions.find(({ storage, served }) => storage && served);
  return stored ? resourceType({ ...type, version: stored.name }) : type;
}

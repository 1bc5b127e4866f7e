import { AsyncLocalStorage } from 'node:async_hooks';
import type { MemberAccess } from '../api/event-source.ts';
import { InformerPool } from '../cache/informer-pool.ts';
import type { Informer, InformerSpec } from '../cache/informer.ts';
import type { PendingWrite } from '../cache/pending-write.ts';
import type { WireObject } from '../client/wire/wire-object.ts';
import type { KubeConfigSource } from '../client/auth/kube-config.ts';
import type { Cluster, Recorder } from '../controller/cluster.ts';
import type { Clock } from '../util/clock.ts';
import type { Logger } from '../util/logger.ts';
import { Connection, type ConnectionOptions } from '../client/transport/connection.ts';
import { parseBody } from '../client/errors.ts';
import type { ApiRequest, ApiResponse } from '../client/transport/exchange.ts';
import { readObject } from '../client/reads.ts';
import { withinDepthLimit } from '../resource/depth-limit.ts';
import { contentChangesBetween, isEmpty } from '../util/json.ts';
import { previewApply, previewPatch } from '../dependent/kubernetes/apply-preview.ts';
import type { KubernetesObject, ManagedFieldsEntry } from '../resource/object.ts';
import { ChangedKinds } from './changed-kinds.ts';
import { asEstablished, PlannedKinds } from './planned-kinds.ts';
import { noteSecretValues } from './secret-values.ts';
import { toPlannableNode } from './plannable.ts';

/** What a write would do to one object. `before` is absent for a creation, and `after` for a deletion. */
export interface Effect {
  readonly before?: KubernetesObject | undefined;
  readonly after?: KubernetesObject | undefined;
  /** The member of a fleet that the object is in, as the key of its Secret. */
  readonly member?: string | undefined;
}

/** Newer than any stored version, so that the caches show a planned write for the rest of the plan. */
const PLANNED_VERSION = '9'.repeat(19);

const EVICTION = '/eviction';

/** A step cannot be tried without doing it. That is a gap in the plan, and no sign that the step would fail. */
export class NotPlannedError extends Error {
  override readonly name = 'NotPlannedError';
}

/** How a {@link DryRunCluster} reaches the real one. */
export interface DryRunClusterOptions {
  readonly kubeConfig: KubeConfigSource;
  /** The namespace that the operator runs in. */
  readonly namespace: string;
  readonly clock: Clock;
  readonly log: Logger;
  readonly watchIdleTimeout: number;
  /** Takes the values of each Secret that is read or would be written, in any cluster. */
  readonly secretValues: Set<string>;
}

/** A real cluster that stays as it is: reads are live, every write is a dry run, and Events are dropped. */
export class DryRunCluster implements Cluster {
  readonly pool: InformerPool;
  readonly isPlan = true;
  readonly assertMayWrite = (): void => {};
  readonly members: MemberAccess;
  readonly #effects = new AsyncLocalStorage<Effect[]>();
  readonly #connection: DryRunConnection;

  constructor({ kubeConfig, namespace, clock, log, watchIdleTimeout, secretValues }: DryRunClusterOptions) {
    this.#connection = new DryRunConnection({ kubeConfig, clock, secretValues }, this.#effects, {
      namespace,
    });
    this.members = {
      clusters: new Map(),
      substitute: toPlannableNode,
      connect: (given, member) =>
        new DryRunConnection({ kubeConfig: given, clock, secretValues }, this.#effects, { member }),
    };
    this.pool = new PlanningPool({ connection: this.#connection, log, watchIdleTimeout });
  }

  createRecorder(): Recorder {
    return { record() {}, flushed: () => Promise.resolve() };
  }

  /** Calls `work`, and adds what its writes would do to `effects`. */
  collect<T>(effects: Effect[], work: () => T): T {
    return this.#effects.run(effects, work);
  }

  close(): Promise<void> {
    return this.#connection.close();
  }
}

/** A pool whose informers show the planned writes even if they start later, as they would show stored ones. */
class PlanningPool extends InformerPool {
  /** By resource type id. */
  readonly #planned = new Map<string, [WireObject, PendingWrite][]>();
  readonly #started = new Set<unknown>();

  override recordWrite(object: WireObject, pendingWrite: PendingWrite): void {
    const { id } = pendingWrite.write.type;
    const planned = this.#planned.get(id) ?? [];
    if (pendingWrite.resourceVersion === PLANNED_VERSION) planned.push([object, pendingWrite]);
    this.#planned.set(id, planned);
    super.recordWrite(object, pendingWrite);
  }

  override acquire<T extends KubernetesObject, S>(spec: InformerSpec<T, S>): Informer<T, S> {
    const informer = super.acquire(spec);
    if (this.#started.has(informer)) return informer;
    this.#started.add(informer);
    const replay = (): void => {
      for (const [object, pendingWrite] of this.#planned.get(spec.type.id) ?? [])
        informer.recordWrite(object as WireObject<T>, pendingWrite);
    };
    informer.whenSynced().then(replay, () => {});
    return informer;
  }
}

/**
 * A connection on which every write is a dry run, whoever sends it. It answers as if the write had been stored,
 * so that what follows from one object, such as a rollout, is planned too.
 */
class DryRunConnection extends Connection {
  /** The list that takes the effects of the run that is sending. */
  readonly #effects: AsyncLocalStorage<Effect[]>;
  readonly #place: { readonly namespace?: string; readonly member?: string };
  readonly #secretValues: Set<string>;
  /** Paths of objects that would be gone, and of namespaces that would be new. */
  readonly #deleted = new Set<string>();
  readonly #newNamespaces = new Set<string>();
  readonly #newKinds = new PlannedKinds();
  readonly #changedKinds = new ChangedKinds();
  /** By its path, what an object would have become. A later step that reads it must not act on the stored one. */
  readonly #changed = new Map<string, ApiResponse>();
  /**
   * By the path of an object, the `managedFields` that a dependent would have given it in order to remove fields, and
   * the object as it would be if that write has also emptied a part of it.
   */
  readonly #claims = new Map<
    string,
    { entries: ManagedFieldsEntry[]; emptied: KubernetesObject | undefined }
  >();

  constructor(
    options: ConnectionOptions & Pick<DryRunClusterOptions, 'secretValues'>,
    effects: AsyncLocalStorage<Effect[]>,
    place: { readonly namespace?: string; readonly member?: string },
  ) {
    super(options);
    this.#secretValues = options.secretValues;
    this.#effects = effects;
    this.#place = place;
  }

  /** The namespace of the deployed operator, and not the one in the kubeconfig of the person who plans. */
  override get namespace(): string {
    return this.#place.namespace ?? super.namespace;
  }

  override send(request: ApiRequest): Promise<ApiResponse> {
    return noteSecretValues(this.#secretValues, request, (passed) => this.#sendAsDryRun(passed));
  }

  #sendToServer(request: ApiRequest): Promise<ApiResponse> {
    return this.#changedKinds.send(request, (passed) => super.send(passed));
  }

  async #sendAsDryRun(request: ApiRequest): Promise<ApiResponse> {
    if (request.method === 'GET') {
      // The server would wait in vain for the version of a planned write.
      const path = request.path.replace(`resourceVersion=${PLANNED_VERSION}`, 'resourceVersion=0');
      return (
        this.#changed.get(path) ?? this.#newKinds.read(request) ?? this.#sendToServer({ ...request, path })
      );
    }
    if (request.upgrade) throw new NotPlannedError('it runs a command in a Pod, which has no dry run');
    const dryRun = toDryRun(request);
    const effects = this.#effects.getStore();
    const [target = '', query] = request.path.split('?');
    if (!effects || new URLSearchParams(query).has('dryRun')) return this.#sendToServer(dryRun);
    const { member } = this.#place;
    return this.#planWrite(dryRun, target, (effect) =>
      effects.push({ ...effect, ...(member !== undefined && { member }) }),
    );
  }

  /** Tries a write, reports its effect if it has one, and remembers that for the requests that follow. */
  async #planWrite(
    request: ApiRequest,
    target: string,
    report: (effect: Effect) => void,
  ): Promise<ApiResponse> {
    const isEviction = request.method === 'POST' && target.endsWith(EVICTION);
    const path = isEviction ? target.slice(0, -EVICTION.length) : target;
    if (request.contentType?.includes('apply') && this.#cannotBeTried(path)) {
      const after = JSON.parse(request.body ?? '') as KubernetesObject;
      report({ after });
      return asStored(after, 201);
    }
    const before =
      request.method === 'POST' && !isEviction
        ? undefined
        : withinDepthLimit(
            await readObject<KubernetesObject>({ send: (read) => this.#sendToServer(read) }, path),
          );
    const response = await this.#sendToServer(this.#afterClaims(request, before));
    if (request.method === 'DELETE' || isEviction) {
      this.#deleted.add(path);
      this.#changed.delete(path);
      report({ before });
      // As if no finalizer held it, so that what has to wait for its end is planned too.
      return { ...response, body: Buffer.from(JSON.stringify({ kind: 'Status', metadata: {} })) };
    }
    const after = withinDepthLimit(parseBody(response.body) as KubernetesObject);
    if (this.#noteClaim(request, path, after)) return response;
    if (before && contentChangesBetween(before, after).length === 0) return response;
    if (!before && after.kind === 'Namespace') this.#newNamespaces.add(after.metadata.name);
    if (before) {
      this.#changed.set(path, response);
      this.#changedKinds.add(before, after);
    } else this.#newKinds.add(after);
    report({ before, after });
    return asStored(before ? after : asEstablished(after), response.status);
  }

  /** Tells whether the write is a claim of fields. That only prepares an apply, whose effect covers both. */
  #noteClaim({ contentType, body }: ApiRequest, path: string, after: KubernetesObject): boolean {
    if (!contentType?.includes('merge-patch')) return false;
    const { metadata, ...content } = JSON.parse(body ?? '{}') as Partial<KubernetesObject>;
    if (!metadata?.managedFields) return false;
    const emptied = isEmpty(content) ? this.#claims.get(path)?.emptied : after;
    this.#claims.set(path, { entries: metadata.managedFields, emptied });
    return true;
  }

  /**
   * The server has not stored a claim, so it would try the apply that follows against the old owners of the fields.
   * That apply is therefore sent as the patch that has the same result.
   */
  #afterClaims(request: ApiRequest, stored: KubernetesObject | undefined): ApiRequest {
    const [path = '', query] = request.path.split('?');
    const claims = this.#claims.get(path);
    if (!stored || !claims || !request.contentType?.includes('apply')) return request;
    const parameters = new URLSearchParams(query);
    parameters.delete('force');
    const applied = JSON.parse(request.body ?? '') as KubernetesObject;
    const fieldManager = parameters.get('fieldManager') ?? '';
    const preview = previewApply(claims.emptied ?? stored, applied, claims.entries, fieldManager);
    return {
      ...request,
      path: `${path}?${parameters.toString()}`,
      contentType: 'application/json-patch+json',
      body: JSON.stringify(previewPatch(stored, preview)),
    };
  }

  /** The server would refuse this creation only because an earlier step of the plan has not really happened. */
  #cannotBeTried(path: string): boolean {
    return (
      this.#deleted.has(path) ||
      this.#newKinds.covers(path) ||
      this.#newNamespaces.has(/\/namespaces\/([^/]+)\//.exec(path)?.[1] ?? '')
    );
  }
}

function toDryRun(request: ApiRequest): ApiRequest {
  const [target = '', query] = request.path.split('?');
  const parameters = new URLSearchParams(query);
  parameters.set('dryRun', 'All');
  // The server reads a delete's options from its body alone.
  const body =
    request.method === 'DELETE'
      ? JSON.stringify({ ...(JSON.parse(request.body ?? '{}') as object), dryRun: ['All'] })
      : request.body;
  return { ...request, path: `${target}?${parameters.toString()}`, body };
}

function asStored(object: KubernetesObject, status: number): ApiResponse {
  const metadata = { uid: crypto.randomUUID(), ...object.metadata, resourceVersion: PLANNED_VERSION };
  return { status, body: Buffer.from(JSON.stringify({ ...object, metadata })) };
}

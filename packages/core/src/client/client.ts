import { withinDepthLimit } from '../resource/depth-limit.ts';
import { TerminalError } from '../util/errors.ts';
import { isJsonObject, jsonCopy } from '../util/json.ts';
import {
  keyOf,
  type KubernetesObject,
  type Manifest,
  type ResourceID,
  type WithAnyMetadata,
} from '../resource/object.ts';
import { Pod } from '../resource/kinds.ts';
import { reductionOf } from '../resource/partial-copy.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import { sleep } from '../util/clock.ts';
import { confirmKind } from './discovery.ts';
import { eventsOf } from './event-stream.ts';
import { listAll, readObject, type Collection, type WatchEvent } from './reads.ts';
import type { Connection } from './transport/connection.ts';
import { ApiError, hasOtherUid, isApiError, isBlockedByBudget, isObjectNotFound } from './errors.ts';
import { patchBetween } from './json-patch.ts';
import { objectPath } from './paths.ts';
import type { EvictOptions, EvictResult, ExecOptions, ExecResult, LogOptions } from './pods/types.ts';
import type { DeleteOptions, ListOptions, MergePatch, Target, WriteOptions } from './request-options.ts';
import type { WireObject } from './wire/wire-object.ts';
import type { JsonPatchOperation, Write, Writer, WriteResult } from './write.ts';
import { checkErasesNothing, checkMayMerge, checkMayReplace, checkOptionNames } from './write-checks.ts';
import { extended } from '../util/hot-path.ts';

/** What a client is bound to. */
export interface ClientScope {
  readonly connection: Connection;
  readonly writer: Writer;
  readonly namespace: string | undefined;
  readonly fieldManager: string;
  /** @internal Whether a cache that callers read this object from may be far behind the server. */
  readonly isCacheUnreliable?: (type: ResourceType, key: string) => boolean;
  /** Throws once this client may no longer run commands. Its writes are guarded by `writer`. */
  readonly guard?: (() => void) | undefined;
  /** Gives the signal that ends its commands and its reads of logs. */
  readonly signal?: (() => AbortSignal) | undefined;
}

const MAX_EDIT_ATTEMPTS = 10;
/** The longest pause doubles from this with each attempt, so that many writers spread out. */
const EDIT_PAUSE = 2;

/** The typed client. Reads go to the server, not to a cache; objects are plain JSON. */
export class KubernetesClient {
  readonly #scope: ClientScope;

  /** @internal Users get a client from `context.client` or `createClient`. */
  constructor(scope: ClientScope) {
    this.#scope = scope;
  }

  /** @internal For the framework's requests that have no method here, such as those of discovery. */
  get connection(): Connection {
    return this.#scope.connection;
  }

  /** The same client with another default namespace. */
  inNamespace(namespace: string): KubernetesClient {
    return new KubernetesClient({ ...this.#scope, namespace });
  }

  /** @internal A client that differs from this one in its scope, as in the user that it acts as. */
  withScope(change: (scope: ClientScope) => ClientScope): KubernetesClient {
    return new KubernetesClient(change(this.#scope));
  }

  /** The object, or `undefined` if there is none. */
  get<T extends KubernetesObject>(type: ResourceType<T>, target: Target): Promise<T | undefined> {
    return this.#read(type, target);
  }

  /** A subresource such as `'scale'`, or `undefined` if there is no such object. A Pod's `'log'` is text. */
  async getSubresource<S = unknown>(
    type: ResourceType,
    target: Target,
    subresource: string,
  ): Promise<S | undefined> {
    if (type.id !== Pod.id || subresource !== 'log') return this.#read(type, target, subresource);
    try {
      return (await this.logs(target)) as S;
    } catch (error) {
      if (isObjectNotFound(error)) return undefined;
      throw error;
    }
  }

  /** All matching objects, fetched in pages. */
  async list<T extends KubernetesObject>(type: ResourceType<T>, options: ListOptions = {}): Promise<T[]> {
    if (type.guessed) await confirmKind(this.#scope.connection, type);
    const collection = this.#collection(type, options);
    return (await listAll(this.#scope.connection, collection, (object) => object.parse())).items;
  }

  /**
   * The existing objects and then their changes, until `signal` aborts or the server ends the stream.
   * For scripts and tests: a controller uses an event source, which reconnects.
   */
  async *watch<T extends KubernetesObject>(
    type: ResourceType<T>,
    options: ListOptions & { signal?: AbortSignal } = {},
  ): AsyncGenerator<WatchEvent<T>> {
    if (type.guessed) await confirmKind(this.#scope.connection, type);
    yield* eventsOf(this.#scope.connection, this.#collection(type, options), options.signal);
  }

  /** Creates the object. Rejects with a 409 if its name is taken. */
  create<T extends KubernetesObject, Input extends KubernetesObject>(
    type: ResourceType<T, Input>,
    manifest: Manifest<NoInfer<Input>>,
    options: Omit<WriteOptions, 'subresource' | 'always'> = {},
  ): Promise<T> {
    return this.#writeManifest('create', type, manifest, options);
  }

  /** Posts to a subresource, such as a ServiceAccount's `'token'`. */
  createSubresource<S = unknown>(
    type: ResourceType,
    target: Target,
    subresource: string,
    body: object,
  ): Promise<S> {
    return this.#write('create', type, target, body, { subresource });
  }

  /** Server-side apply: creates the object or makes the given fields ours. `force` is on by default. */
  apply<T extends KubernetesObject, Input extends KubernetesObject>(
    type: ResourceType<T, Input>,
    manifest: MergePatch<Manifest<NoInfer<Input>>> & { metadata: ResourceID },
    options: WriteOptions & { force?: boolean } = {},
  ): Promise<T> {
    return this.#writeManifest('apply', type, manifest, extended(options, { force: options.force ?? true }));
  }

  /** @internal A forced apply that is always sent, for a caller who has no use for the parsed answer. */
  async applyUnparsed<T extends KubernetesObject>(
    type: ResourceType<T>,
    manifest: KubernetesObject,
    dryRun?: boolean,
  ): Promise<WireObject<T>> {
    const options = { force: true, always: true, dryRun };
    return (await this.#send('apply', type, manifest, manifest, options)).object as WireObject<T>;
  }

  /** Replaces an object that was read before. Rejects with a 409 if it has changed since. */
  async update<T extends KubernetesObject>(
    type: ResourceType<T>,
    object: NoInfer<T | WithAnyMetadata<T>>,
    options: WriteOptions = {},
  ): Promise<T> {
    checkMayReplace(type, object);
    return this.#writeManifest('update', type, object, options);
  }

  /** Sends a merge patch (an object) or a JSON Patch (a list). `strategic` merges the lists of built-in kinds by key. */
  async patch<T extends KubernetesObject>(
    type: ResourceType<T>,
    target: Target,
    patch: MergePatch<NoInfer<T>> | JsonPatchOperation[],
    options: WriteOptions & { strategic?: boolean } = {},
  ): Promise<T> {
    const verb = Array.isArray(patch) ? 'jsonPatch' : options.strategic ? 'strategicPatch' : 'mergePatch';
    return this.#write(verb, type, target, patch, options);
  }

  /**
   * Lets `change` alter a copy of the object, and writes the difference, if there is one. When another writer
   * gets in between, it reads the object again and repeats, ten times at most. It never lands on a successor
   * of the same name. Given an object rather than a name, it starts without a read.
   */
  async edit<T extends KubernetesObject>(
    type: ResourceType<T>,
    target: Target,
    change: (object: T) => unknown,
    options: WriteOptions = {},
  ): Promise<T> {
    const given = objectIn(target) as T | undefined;
    let current =
      given?.metadata.resourceVersion && !reductionOf(given)
        ? given
        : await this.#readExisting(type, target, given?.metadata.uid);
    for (let attempt = 1; ; attempt++) {
      const original = withinDepthLimit(current);
      const edited = jsonCopy(original);
      const returned = await change(edited);
      if (returned !== edited && isJsonObject(returned) && returned.kind === type.kind && returned.metadata)
        throw new TerminalError(
          'edit() ignores a returned object. Change the object that your function is given, in place.',
        );
      const { resourceVersion, uid } = current.metadata;
      const key = keyOf(current.metadata);
      checkMayMerge('edit()', edited, type, key);
      const patch = patchBetween(original, jsonCopy(edited));
      if (patch.length === 0) {
        if (current !== given || !this.#scope.isCacheUnreliable?.(type, key)) return current;
        // The given object may come from that cache, so only the server can tell that there is nothing to do.
        current = await this.#readExisting(type, current, uid);
        continue;
      }
      // Some extension API servers keep no versions, and leave only the UID to guard a write.
      if (resourceVersion)
        patch.push({ op: 'replace', path: '/metadata/resourceVersion', value: resourceVersion });
      else if (uid) patch.unshift({ op: 'test', path: '/metadata/uid', value: uid });
      try {
        return await this.#write<T>('jsonPatch', type, current, patch, extended(options, { always: true }));
      } catch (error) {
        // A patch that no longer fits the object fails before its version is checked, as a 422 with no cause.
        const mayBeStale = isApiError(error, 409) || (isApiError(error, 422) && error.causes.length === 0);
        if (!mayBeStale || attempt === MAX_EDIT_ATTEMPTS) throw error;
        if (attempt > 1) await sleep(this.#scope.connection.clock, Math.random() * EDIT_PAUSE * 2 ** attempt);
        current = await this.#readExisting(type, current, uid);
        if (current.metadata.resourceVersion === resourceVersion) throw error;
      }
    }
  }

  /**
   * Deletes the object, and tells what became of it: it is `'gone'`, finalizers or a grace period keep it
   * `'terminating'`, or it was `'absent'` already.
   */
  async delete(
    type: ResourceType,
    target: Target,
    options: DeleteOptions = {},
  ): Promise<'gone' | 'terminating' | 'absent'> {
    if (type.guessed) await confirmKind(this.#scope.connection, type);
    const { dryRun } = options;
    // With a body, the server reads the options from there alone.
    const body = deleteOptionsFor(target, options);
    try {
      const { object } = await this.#scope.writer({
        verb: 'delete',
        type,
        ...this.#id(type, target),
        body,
        dryRun,
      });
      const { deletionTimestamp, finalizers, deletionGracePeriodSeconds } = object.metadata;
      const isHeld = Boolean(finalizers?.length || deletionGracePeriodSeconds) || type.id === 'namespaces.v1';
      return deletionTimestamp !== undefined && isHeld ? 'terminating' : 'gone';
    } catch (error) {
      if (isObjectNotFound(error) || hasOtherUid(error)) return 'absent';
      throw error;
    }
  }

  /**
   * Deletes a Pod if its PodDisruptionBudget allows that now. Given an object, it evicts only that UID.
   * It needs the permission `{ resource: Pod, subresource: 'eviction', verbs: ['create'] }`.
   */
  async evict(pod: Target, options: EvictOptions = {}): Promise<EvictResult> {
    const metadata = this.#id(Pod, pod);
    const deleteOptions = deleteOptionsFor(pod, options);
    const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata, deleteOptions };
    try {
      await this.#send('create', Pod, pod, body, { subresource: 'eviction', dryRun: options.dryRun });
      return { outcome: 'evicted' };
    } catch (error) {
      if (isObjectNotFound(error) || hasOtherUid(error)) return { outcome: 'absent' };
      if (!isApiError(error) || !isBlockedByBudget(error)) throw error;
      return { outcome: 'blocked', message: error.causes.map(({ message }) => message).join(' ') };
    }
  }

  /**
   * The log of a Pod's container, as it stands now.
   * It needs the permission `{ resource: Pod, subresource: 'log', verbs: ['get'] }`.
   */
  async logs(pod: Target, options: LogOptions = {}): Promise<string> {
    const { readLog } = await import('./pods/requests.ts');
    return readLog(this.#scope, this.#id(Pod, pod), options);
  }

  /**
   * Runs a program in a Pod's container and waits for its end. No shell reads `command`, so each item reaches the
   * program as it is. It rejects with an `ExecError` unless the exit code is 0.
   * It needs the permission `{ resource: Pod, subresource: 'exec', verbs: ['create'] }`.
   */
  async exec(pod: Target, command: readonly string[], options: ExecOptions = {}): Promise<ExecResult> {
    const { runCommand } = await import('./pods/requests.ts');
    return runCommand(this.#scope, this.#id(Pod, pod), command, options);
  }

  async #read<R>(type: ResourceType, target: Target, subresource?: string): Promise<R | undefined> {
    if (type.guessed) await confirmKind(this.#scope.connection, type);
    const { namespace, name } = this.#id(type, target);
    return readObject(this.#scope.connection, objectPath(type, namespace, name, subresource));
  }

  async #readExisting<T extends KubernetesObject>(
    type: ResourceType<T>,
    target: Target,
    uid?: string,
  ): Promise<T> {
    const object = await this.get(type, target);
    if (object && (uid === undefined || object.metadata.uid === uid)) return object;
    const { name } = this.#id(type, target);
    const message = `${type.kind} "${name}" ${object ? 'was deleted and created again' : 'not found'}`;
    throw new ApiError({ code: 404, reason: 'NotFound', message, details: { name } });
  }

  async #writeManifest<R>(
    verb: Write['verb'],
    type: ResourceType,
    manifest: object,
    options: WriteOptions & { force?: boolean },
  ): Promise<R> {
    if (type.guessed) await confirmKind(this.#scope.connection, type);
    const { metadata } = manifest as Partial<KubernetesObject>;
    const namespace = this.#namespace(type, metadata?.namespace);
    const body = extended(manifest, {
      apiVersion: type.apiVersion,
      kind: type.kind,
      metadata: extended(metadata, { namespace, managedFields: undefined }),
    });
    return this.#write(verb, type, { name: metadata?.name as string, namespace }, body, options);
  }

  async #write<R>(
    verb: Write['verb'],
    type: ResourceType,
    target: Target,
    body: unknown,
    options: WriteOptions & { force?: boolean },
  ): Promise<R> {
    if (type.guessed) await confirmKind(this.#scope.connection, type);
    return (await this.#send(verb, type, target, body, options)).object.parse() as R;
  }

  #send(
    verb: Write['verb'],
    type: ResourceType,
    target: Target,
    body: unknown,
    options: WriteOptions & { force?: boolean },
  ): Promise<WriteResult> {
    checkOptionNames(options);
    const { subresource, fieldManager = this.#scope.fieldManager, force, dryRun, always } = options;
    const { namespace, name } = this.#id(type, target);
    const write = { verb, type, namespace, name, subresource, body, fieldManager, force, dryRun, always };
    checkErasesNothing(write);
    return this.#scope.writer(write);
  }

  #collection<T extends KubernetesObject>(type: ResourceType<T>, options: ListOptions): Collection<T> {
    const namespace = options.allNamespaces ? undefined : this.#namespace(type, options.namespace);
    return { type, namespace, labelSelector: options.labelSelector, fieldSelector: options.fieldSelector };
  }

  #id(type: ResourceType, target: Target): { name: string; namespace: string | undefined } {
    const id: ResourceID =
      typeof target === 'string' ? { name: target } : 'metadata' in target ? target.metadata : target;
    return { name: id.name, namespace: this.#namespace(type, id.namespace) };
  }

  #namespace(type: ResourceType, given: string | undefined): string | undefined {
    if (type.scope === 'Cluster') return undefined;
    const namespace = given ?? this.#scope.namespace;
    if (namespace !== undefined) return namespace;
    throw new TerminalError(
      `A ${type.kind} is namespaced, and this client has no default namespace, as in a run of a cluster-scoped primary. Name the namespace.`,
    );
  }
}

function deleteOptionsFor(target: Target, options: DeleteOptions): object {
  checkOptionNames(options);
  const {
    uid = objectIn(target)?.metadata.uid,
    resourceVersion,
    dryRun,
    gracePeriodSeconds,
    propagation = 'Background',
  } = options;
  return {
    propagationPolicy: propagation,
    gracePeriodSeconds,
    preconditions: (uid ?? resourceVersion) === undefined ? undefined : { uid, resourceVersion },
    dryRun: dryRun ? ['All'] : undefined,
  };
}

/** The target, if it is an object rather than a name. */
function objectIn(target: Target): KubernetesObject | undefined {
  return typeof target !== 'string' && 'metadata' in target ? target : undefined;
}

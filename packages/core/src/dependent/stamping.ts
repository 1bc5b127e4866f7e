import { hash } from 'node:crypto';
import stableStringify from 'safe-stable-stringify';
import { TerminalError } from '../resource/errors.ts';
import { extended, isJsonObject, type JsonObject, type Path } from '../resource/json.ts';
import { keyOf, type KubernetesObject, type ObjectMeta, type OwnerReference } from '../resource/object.ts';
import { isSecretType, type ResourceType } from '../resource/resource-type.ts';
import {
  DEPENDENT_ANNOTATION,
  HASH_ANNOTATION,
  OWNER_ANNOTATION,
  SHARD_LABEL_PREFIX,
} from '../resource/stamp.ts';
import { readField, withField } from './field-paths.ts';

/** One object that a dependent wants, complete and marked as ours. */
export interface Wanted {
  readonly key: string;
  /** What is applied to create it, but for the hash. */
  readonly object: KubernetesObject;
  /** What has to stay as it is: the object without its ceded and fixed fields. */
  readonly enforced: KubernetesObject;
  /** Stands for `enforced` in the cluster. A Secret's values are left out, or they could be guessed from it. */
  readonly hash: string;
  /** Stands in memory for all that decides whether an object matches, a Secret's values too. */
  readonly fingerprint: string;
  readonly ceded: readonly Path[];
  readonly fixed: readonly Path[];
  /** Why it should not be created yet. */
  readonly waitingFor?: string;
}

/** Whose a dependent's objects are, and how much of them is enforced. */
export interface Stamp {
  readonly type: ResourceType;
  readonly dependentName: string;
  /** Those by which the dependent's informer selects. */
  readonly labels: Record<string, string>;
  readonly primary: KubernetesObject;
  readonly isGarbageCollected: boolean;
  readonly isCreateOnly: boolean;
  readonly ceded: readonly Path[];
  readonly fixed: readonly Path[];
}

const stringify = stableStringify.configure({ circularValue: TypeError });

/** A short digest of a JSON value, whatever the order of its keys. Hashes in clusters depend on it staying as it is. */
export function digest(value: object): string {
  return hash('sha256', stringify(value), 'base64url').slice(0, 22);
}

/** The value of the managed-by label: the field manager, or as much of it as a label can hold and a digest. */
export function managedByValue(fieldManager: string): string {
  if (/^[a-z\d]([\w.-]{0,61}[a-z\d])?$/i.test(fieldManager)) return fieldManager;
  const readable = fieldManager.replace(/[^\w.-]/g, '-').replace(/^[^a-z\d]*/i, '');
  return `${readable.slice(0, 50) || 'x'}-${hash('sha256', fieldManager, 'hex').slice(0, 12)}`;
}

/** The value of the owner annotation. */
export function ownerValue({ metadata }: KubernetesObject): string {
  return `${keyOf(metadata)}@${metadata.uid}`;
}

/** The primary's key in an owner annotation. */
export function ownerKeyOf(owner: string): string {
  return owner.slice(0, owner.lastIndexOf('@'));
}

/** An owner reference reaches only within a namespace, or from a cluster-scoped owner. */
export function canRefer(primary: KubernetesObject, namespace: string | undefined): boolean {
  return primary.metadata.namespace === undefined || primary.metadata.namespace === namespace;
}

/** The owner reference to a primary. */
export function referenceTo({ apiVersion, kind, metadata }: KubernetesObject): OwnerReference {
  return {
    apiVersion,
    kind,
    name: metadata.name,
    uid: metadata.uid as string,
    controller: true,
    blockOwnerDeletion: true,
  };
}

/** If there is one owner reference, and it is to the primary in `owner`: the rest of it, which many objects share. */
export function formOfReference(
  references: readonly OwnerReference[] | undefined,
  owner: string,
): string | undefined {
  if (references?.length !== 1) return undefined;
  const { apiVersion, kind, name, uid, controller, blockOwnerDeletion } = references[0] as OwnerReference;
  if (owner.slice(owner.indexOf('/') + 1) !== `${name}@${uid}`) return undefined;
  return `${apiVersion} ${kind} ${controller} ${blockOwnerDeletion}`;
}

/** Completes what `desired` returned, which it leaves untouched. */
export function toWanted(desired: unknown, stamp: Stamp): Wanted {
  const { type, primary, dependentName, ceded, fixed } = stamp;
  if (!isJsonObject(desired)) {
    throw new TerminalError(
      `desired() must return a ${type.kind}. To go without one, give the dependent a reconcilePrecondition.`,
    );
  }
  const given = (desired.metadata ?? {}) as Partial<ObjectMeta>;
  if (given.generateName !== undefined && given.name === undefined) {
    throw new TerminalError(
      'desired() needs a metadata.name that it can repeat on each run, not a generateName.',
    );
  }
  const name = given.name ?? primary.metadata.name;
  const namespace = type.scope === 'Cluster' ? undefined : (given.namespace ?? primary.metadata.namespace);
  if (type.scope === 'Namespaced' && !namespace) {
    throw new TerminalError(
      `desired() must set metadata.namespace, because a ${primary.kind} has none to lend.`,
    );
  }
  const key = keyOf({ name, namespace });
  const ownerReferences =
    stamp.isGarbageCollected && canRefer(primary, namespace)
      ? [
          ...(given.ownerReferences ?? []).filter(({ uid }) => uid !== primary.metadata.uid),
          referenceTo(primary),
        ]
      : given.ownerReferences;
  // Built field by field, so that a copy of a stored object does not bring its UID, version or stamp along.
  const annotations: JsonObject = extended(given.annotations, {
    [OWNER_ANNOTATION]: ownerValue(primary),
    [DEPENDENT_ANNOTATION]: `${dependentName}@${key}`,
  });
  if (HASH_ANNOTATION in annotations) delete annotations[HASH_ANNOTATION];
  const labels = extended(given.labels, stamp.labels);
  // Labels copied from the primary must not bring its shard along.
  for (const label in given.labels) if (label.startsWith(SHARD_LABEL_PREFIX)) delete labels[label];
  const metadata = { name, namespace, labels, annotations, ownerReferences, finalizers: given.finalizers };
  const content = extended(desired, {
    apiVersion: type.apiVersion,
    kind: type.kind,
    metadata,
    status: undefined,
  });
  const isSecret = isSecretType(type);
  const object = (isSecret ? withEncodedData(content) : content) as KubernetesObject;

  const enforced = [...ceded, ...fixed].reduce((rest, path) => withField(rest, path, undefined), object);
  const { data } = enforced as { data?: object };
  const publicHash = digest(isSecret ? { ...enforced, data: keysWithValue(data ?? {}) } : enforced);
  let fingerprint = publicHash;
  // A create-only object may be desired differently on every run, as a random password is.
  if (stamp.isCreateOnly) fingerprint = digest([dependentName, ownerValue(primary), ownerReferences]);
  else if (isSecret || fixed.length > 0)
    fingerprint = digest([
      publicHash,
      isSecret && data,
      fixed.map((path) => readField(object, path) !== undefined),
    ]);
  return { key, object, enforced, hash: publicHash, fingerprint, ceded, fixed };
}

/** Whether an object has lost an owner reference that it should have. */
export function lacksOwnerReference(wanted: Wanted, { metadata }: KubernetesObject): boolean {
  const isPresent = ({ uid }: OwnerReference): boolean =>
    metadata.ownerReferences?.some((other) => other.uid === uid) ?? false;
  return !(wanted.object.metadata.ownerReferences ?? []).every(isPresent);
}

/** The body of an apply: the object with its hash, and with the preconditions in `metadata`. */
export function toApplyBody(
  object: KubernetesObject,
  hashValue: string,
  preconditions: Partial<ObjectMeta>,
): KubernetesObject {
  const annotations = extended(object.metadata.annotations, { [HASH_ANNOTATION]: hashValue });
  return { ...object, metadata: extended(object.metadata, { annotations, ...preconditions }) as ObjectMeta };
}

function keysWithValue(data: object): string[] {
  return Object.entries(data)
    .flatMap(([key, value]) => (value === undefined ? [] : key))
    .toSorted();
}

/** Ownership of `stringData` says nothing about `data`, where the server moves it and where others edit it. */
function withEncodedData(secret: JsonObject): object {
  const { stringData, data } = secret as { stringData?: Record<string, unknown>; data?: object };
  if (!stringData) return secret;
  const entries = Object.entries(stringData).filter(([, value]) => value !== undefined);
  const encoded = entries.map(([key, value]) => {
    if (typeof value === 'string') return [key, Buffer.from(value).toString('base64')] as const;
    throw new TerminalError(`stringData.${key} must be text, not a ${typeof value}.`);
  });
  return extended(secret, { stringData: undefined, data: extended(data, Object.fromEntries(encoded)) });
}

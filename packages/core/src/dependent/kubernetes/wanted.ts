import { TerminalError } from '../../util/errors.ts';
import { extended } from '../../util/hot-path.ts';
import { field, isJsonObject, type JsonObject, type Path } from '../../util/json.ts';
import { keyOf, type KubernetesObject, type ObjectMeta, type OwnerReference } from '../../resource/object.ts';
import { checkIsNoPartialCopyOf, PARTIAL_MARK } from '../../resource/partial-copy.ts';
import { isSecretType, type ResourceType } from '../../resource/resource-type.ts';
import {
  CONTENT_VERSION_ANNOTATION,
  DEPENDENT_ANNOTATION,
  HASH_ANNOTATION,
  INPUTS_CHECK_LABEL,
  MANAGED_BY_LABEL,
  OWNER_ANNOTATION,
  OWNER_SHARD_LABEL_PREFIX,
  SHARD_LABEL_PREFIX,
} from '../../resource/stored-names.ts';
import { readField, withField } from './field-paths.ts';
import { canRefer, digest, ownerValue, referenceTo } from './stamping.ts';

/** Whose a dependent's objects are, and how much of them is enforced. */
export interface Stamp {
  readonly type: ResourceType;
  readonly dependentName: string;
  /** Those by which the dependent's informer selects. */
  readonly labels: Readonly<Record<string, string>>;
  readonly primary: KubernetesObject;
  readonly isGarbageCollected: boolean;
  readonly isCreateOnly: boolean;
  readonly ceded: readonly Path[];
  readonly fixed: readonly Path[];
}

/** What `desired` says of an object, without its identity, its owner references and our marks. */
export interface Content {
  readonly metadata: Pick<ObjectMeta, 'labels' | 'annotations' | 'finalizers'>;
  readonly data?: object;
}

/** One object that a dependent wants. Most runs only compare it, so it is completed and marked only for a write. */
export class Wanted {
  readonly key: string;
  readonly stamp: Stamp;
  readonly content: Content;
  /** What has to stay as it is: the content without its ceded and fixed fields. */
  readonly enforced: Content;
  /** Whether it has an owner reference to the primary. */
  readonly refersToPrimary: boolean;
  /** The other owner references. */
  readonly givenReferences: OwnerReference[] | undefined;
  /**
   * Stands for what is enforced, in the cluster. Whose the object is stands beside it there, and is left out.
   * So are a Secret's values, or they could be guessed from it.
   */
  readonly hash: string;
  /** Stands in memory for all that decides whether an object of this owner matches, a Secret's values too. */
  readonly fingerprint: string;
  /** Why it should not be created yet. */
  waitingFor: string | undefined;
  /** The value of a workload's `steersman.dev/inputs-check` label. The hash leaves it out. */
  inputsCheck: string | undefined;
  /** The cached version of the workload for which the marks of `rollOnChange` were chosen. */
  markedFor: object | undefined;
  /** What it was made from. */
  readonly desired: JsonObject;
  readonly #name: string;
  readonly #namespace: string | undefined;

  /** Takes what `desired` returned, and leaves it untouched. */
  constructor(desired: unknown, stamp: Stamp) {
    const { type, primary, labels, ceded, fixed } = stamp;
    if (!isJsonObject(desired)) {
      throw new TerminalError(
        `desired() must return a ${type.kind}. To go without one, give the dependent a reconcilePrecondition.`,
      );
    }
    const given = (desired.metadata ?? {}) as Partial<ObjectMeta>;
    const name = (this.#name = nameOf(given, stamp));
    const namespace = (this.#namespace = namespaceOf(given, stamp));
    this.key = keyOf({ name, namespace });
    checkIsNoPartialCopyOf('returning it from desired()', desired, type.kind, this.key);
    this.stamp = stamp;
    this.desired = desired;
    this.refersToPrimary = stamp.isGarbageCollected && canRefer(primary, namespace);
    const others = given.ownerReferences?.filter(
      ({ uid }) => !this.refersToPrimary || uid !== primary.metadata.uid,
    );
    this.givenReferences = others?.length ? others : undefined;

    const isSecret = isSecretType(type);
    const content = (this.content = contentOf(desired, given, isSecret));
    let enforced = content;
    for (const path of ceded) enforced = withField(enforced, path, undefined);
    for (const path of fixed) enforced = withField(enforced, path, undefined);
    this.enforced = enforced;

    const { data } = enforced;
    const marks = [type.apiVersion, labels, this.refersToPrimary, this.givenReferences];
    this.hash = this.fingerprint = digest([
      isSecret ? extended(enforced, { data: keysWithValue(data ?? {}) }) : enforced,
      marks,
    ]);
    // A create-only object may be desired differently on every run, as a random password is.
    if (stamp.isCreateOnly) this.fingerprint = digest(marks);
    else if (isSecret || fixed.length > 0)
      this.fingerprint = digest([
        this.hash,
        isSecret && data,
        fixed.map((path) => readField(content, path) !== undefined),
      ]);
  }

  get ownerReferences(): OwnerReference[] | undefined {
    if (!this.refersToPrimary) return this.givenReferences;
    return [...(this.givenReferences ?? []), referenceTo(this.stamp.primary)];
  }

  /** A whole object with this content, marked as ours. `preconditions` go into its metadata. */
  toObject(
    content = this.content,
    preconditions?: Pick<ObjectMeta, 'uid' | 'resourceVersion'>,
  ): KubernetesObject {
    const { type, primary, dependentName, labels } = this.stamp;
    const given = content.metadata as Content['metadata'] | undefined;
    const metadata: ObjectMeta = {
      name: this.#name,
      namespace: this.#namespace,
      uid: preconditions?.uid,
      resourceVersion: preconditions?.resourceVersion,
      labels: extended(given?.labels, labels),
      annotations: extended(given?.annotations, {
        [OWNER_ANNOTATION]: ownerValue(primary),
        [DEPENDENT_ANNOTATION]: `${dependentName}@${this.key}`,
        [HASH_ANNOTATION]: this.hash,
      }),
      ownerReferences: this.ownerReferences,
      finalizers: given?.finalizers,
    };
    if (this.inputsCheck)
      metadata.labels = extended(metadata.labels, { [INPUTS_CHECK_LABEL]: this.inputsCheck });
    return { ...content, apiVersion: type.apiVersion, kind: type.kind, metadata };
  }

  /** Whether an object has lost an owner reference that it should have. */
  lacksReference({ metadata }: KubernetesObject): boolean {
    const isPresent = ({ uid }: OwnerReference): boolean =>
      metadata.ownerReferences?.some((other) => other.uid === uid) ?? false;
    return !(this.ownerReferences ?? []).every(isPresent);
  }
}

/** The key of the object that a result of `desired` names. */
export function keyOfDesired(desired: unknown, stamp: Stamp): string {
  const given = (field(desired, 'metadata') ?? {}) as Partial<ObjectMeta>;
  return keyOf({ name: nameOf(given, stamp), namespace: namespaceOf(given, stamp) });
}

function nameOf(given: Partial<ObjectMeta>, { primary }: Stamp): string {
  if (given.generateName === undefined || given.name !== undefined)
    return given.name ?? primary.metadata.name;
  throw new TerminalError(
    'desired() needs a metadata.name that it can repeat on each run, not a generateName.',
  );
}

function namespaceOf(given: Partial<ObjectMeta>, { type, primary }: Stamp): string | undefined {
  if (type.scope === 'Cluster') return undefined;
  const namespace = given.namespace ?? primary.metadata.namespace;
  if (namespace) return namespace;
  throw new TerminalError(
    `desired() must set metadata.namespace, because a ${primary.kind} has none to lend.`,
  );
}

/** The metadata is built field by field, so that a copy of a stored object does not bring its UID or version along. */
function contentOf(desired: JsonObject, given: Partial<ObjectMeta>, isSecret: boolean): Content {
  const metadata = {
    annotations: withoutMarks(given.annotations),
    finalizers: given.finalizers,
    labels: withoutMarks(given.labels),
  };
  const content = extended(desired, { apiVersion: undefined, kind: undefined, metadata, status: undefined });
  if (PARTIAL_MARK in content) content[PARTIAL_MARK] = undefined;
  if (isSecret) encodeStringData(content);
  return content;
}

/** Labels or annotations copied from a stored object, or from the primary, must not bring its marks or shard along. */
function withoutMarks(given: Record<string, string> | undefined): Record<string, string> | undefined {
  if (!given) return undefined;
  const keys = Object.keys(given);
  if (keys.length > 0 && !keys.some(isMark)) return given;
  const kept = Object.entries(given).filter(([key]) => !isMark(key));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

const MARKS = new Set([
  MANAGED_BY_LABEL,
  OWNER_ANNOTATION,
  DEPENDENT_ANNOTATION,
  HASH_ANNOTATION,
  INPUTS_CHECK_LABEL,
  CONTENT_VERSION_ANNOTATION,
]);

function isMark(key: string): boolean {
  return MARKS.has(key) || key.startsWith(SHARD_LABEL_PREFIX) || key.startsWith(OWNER_SHARD_LABEL_PREFIX);
}

function keysWithValue(data: object): string[] {
  return Object.keys(data)
    .filter((key) => (data as JsonObject)[key] !== undefined)
    .toSorted();
}

/** Ownership of `stringData` says nothing about `data`, where the server moves it and where others edit it. */
function encodeStringData(secret: JsonObject): void {
  const { stringData, data } = secret as { stringData?: JsonObject; data?: JsonObject };
  if (!stringData) return;
  const encoded = extended(data, stringData);
  for (const key of Object.keys(stringData)) {
    const value = stringData[key];
    if (value !== undefined && typeof value !== 'string')
      throw new TerminalError(`stringData.${key} must be text, not a ${typeof value}.`);
    encoded[key] = value === undefined ? field(data, key) : Buffer.from(value).toString('base64');
  }
  secret.stringData = undefined;
  secret.data = encoded;
}

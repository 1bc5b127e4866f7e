import { hash } from 'node:crypto';
import stableStringify from 'safe-stable-stringify';
import { isPartitionLabel } from '../../api/partition.ts';
import { keyOf, type KubernetesObject, type ObjectMeta, type OwnerReference } from '../../resource/object.ts';
import { checkIsNoPartialCopyOf, PARTIAL_MARK } from '../../resource/partial-copy.ts';
import { isSecretType, type ResourceType } from '../../resource/resource-type.ts';
import {
  CONTENT_VERSION_ANNOTATION,
  DEPENDENT_ANNOTATION,
  FIELD_TOKENS_ANNOTATION,
  HASH_ANNOTATION,
  INPUTS_CHECK_LABEL,
  INPUTS_KEY_ANNOTATION,
  MANAGED_BY_LABEL,
  MANIFEST_KINDS_ANNOTATION,
  OWNER_ANNOTATION,
  PRUNE_ANNOTATION,
  SHARED_WITH_ANNOTATION_PREFIX,
} from '../../resource/stored-names.ts';
import { TerminalError } from '../../util/errors.ts';
import { field, isJsonObject, type JsonObject, type Path } from '../../util/json.ts';
import { readField, withField } from './field-paths.ts';
import { canRefer, ownerValue, referenceTo } from './owner.ts';
import { isCopiedTrackingMark } from './tracking-marks.ts';
import { extended } from '../../util/hot-path.ts';

/** What all the objects of one dependent and primary share: their owner, and which fields are not enforced. */
export interface DesiredObjectSettings {
  readonly type: ResourceType;
  readonly dependentName: string;
  /** The labels by which the dependent's informer selects. */
  readonly labels: Readonly<Record<string, string>>;
  readonly pruneMark?: string | undefined;
  /** Whether an object must never be pruned, and so gets no such mark. */
  readonly isKept?: ((object: Partial<KubernetesObject>) => boolean) | undefined;
  readonly primary: KubernetesObject;
  readonly isGarbageCollected: boolean;
  /** Whether even a reference to the primary that `desired` gives is left out. */
  readonly mayBeRetained?: boolean;
  /** In a member of a fleet, every reference is left out: one to an object of another cluster gets the object deleted. */
  readonly isInMember?: boolean;
  readonly isCreateOnly: boolean;
  readonly ceded: readonly Path[];
  readonly fixed: readonly Path[];
  /** The tokens of the fixed fields that have one (`field-tokens.ts`). */
  readonly tokens?: Readonly<Record<string, string>> | undefined;
}

/** What `desired` says of an object, without its identity, its owner references, or our labels and annotations. */
export interface Content {
  readonly metadata: Pick<ObjectMeta, 'labels' | 'annotations' | 'finalizers'>;
  readonly data?: object;
}

/** One object that a dependent desires. Most runs only compare it, so the whole object is built only for a write. */
export class DesiredObject {
  readonly key: string;
  readonly settings: DesiredObjectSettings;
  readonly content: Content;
  /** What has to stay as it is: the content without its ceded and fixed fields. */
  readonly enforced: Content;
  /** Whether it has an owner reference to the primary. */
  readonly refersToPrimary: boolean;
  /** The other owner references. */
  readonly givenReferences: OwnerReference[] | undefined;
  /**
   * A digest of what is enforced, which is stored in an annotation. It leaves out the owner, who has an annotation
   * of its own, and a Secret's values, which could otherwise be guessed from it.
   */
  readonly hash: string;
  /** A digest of all that decides whether an object matches, a Secret's values too. It never leaves the process. */
  readonly fingerprint: string;
  /** Why it should not be created yet. */
  waitingFor: string | undefined;
  /** The value of a workload's `steersman.dev/inputs-check` label. The hash leaves it out. */
  inputsCheck: string | undefined;
  /** The cached version of the workload for which the annotation of `rollOnChange` was chosen. */
  rolloutBase: object | undefined;
  /** What `desired` returned. */
  readonly manifest: JsonObject;
  readonly #name: string;
  readonly #namespace: string | undefined;

  /** Takes what `desired` returned, and leaves it untouched. */
  constructor(manifest: unknown, settings: DesiredObjectSettings) {
    const { type, primary, labels, ceded, fixed } = settings;
    if (!isJsonObject(manifest)) {
      throw new TerminalError(
        `desired() must return a ${type.kind}. To make the object optional, give the dependent a reconcilePrecondition.`,
      );
    }
    const given = (manifest.metadata ?? {}) as Partial<ObjectMeta>;
    const name = (this.#name = nameOf(given, settings));
    const namespace = (this.#namespace = namespaceOf(given, settings));
    this.key = keyOf({ name, namespace });
    checkIsNoPartialCopyOf('returning it from desired()', manifest, type.kind, this.key);
    this.settings = settings;
    this.manifest = manifest;
    this.refersToPrimary = settings.isGarbageCollected && canRefer(primary, namespace);
    const others = given.ownerReferences?.filter(
      ({ uid }) => !(this.refersToPrimary || settings.mayBeRetained) || uid !== primary.metadata.uid,
    );
    this.givenReferences = others?.length && !settings.isInMember ? others : undefined;

    const isSecret = isSecretType(type);
    const content = (this.content = contentOf(manifest, given, primary.metadata, isSecret));
    let enforced = content;
    for (const path of ceded) enforced = withField(enforced, path, undefined);
    for (const path of fixed) enforced = withField(enforced, path, undefined);
    this.enforced = enforced;

    const { data } = enforced;
    const identity = [type.apiVersion, labels, this.refersToPrimary, this.givenReferences];
    this.hash = this.fingerprint = digest([
      isSecret ? extended(enforced, { data: keysWithValue(data ?? {}) }) : enforced,
      identity,
    ]);
    // A create-only object may be desired differently on every run, as a random password is.
    if (settings.isCreateOnly) this.fingerprint = digest(identity);
    else if (isSecret || fixed.length > 0)
      this.fingerprint = digest([
        this.hash,
        isSecret && data,
        fixed.map((path) => readField(content, path) !== undefined),
        settings.tokens,
      ]);
  }

  get ownerReferences(): OwnerReference[] | undefined {
    if (!this.refersToPrimary) return this.givenReferences;
    return [...(this.givenReferences ?? []), referenceTo(this.settings.primary)];
  }

  /** A whole object with this content and our labels and annotations. `preconditions` go into its metadata. */
  toObject(
    content = this.content,
    preconditions?: Pick<ObjectMeta, 'uid' | 'resourceVersion'>,
  ): KubernetesObject {
    const { type, primary, dependentName, labels, pruneMark, tokens } = this.settings;
    const given = content.metadata as Content['metadata'] | undefined;
    const metadata: ObjectMeta & Required<Pick<ObjectMeta, 'labels' | 'annotations'>> = {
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
    if (pruneMark && !this.settings.isKept?.(this.manifest))
      metadata.annotations[PRUNE_ANNOTATION] = pruneMark;
    if (tokens) metadata.annotations[FIELD_TOKENS_ANNOTATION] = JSON.stringify(tokens);
    if (this.inputsCheck) metadata.labels[INPUTS_CHECK_LABEL] = this.inputsCheck;
    return extended(content, { apiVersion: type.apiVersion, kind: type.kind, metadata });
  }

  /** Whether an object has lost an owner reference that it should have. */
  lacksReference({ metadata }: KubernetesObject): boolean {
    const isPresent = ({ uid }: OwnerReference): boolean =>
      metadata.ownerReferences?.some((other) => other.uid === uid) ?? false;
    return !(this.ownerReferences ?? []).every(isPresent);
  }
}

/** The key of the object that a result of `desired` names. */
export function keyOfDesired(manifest: unknown, settings: DesiredObjectSettings): string {
  const given = (field(manifest, 'metadata') ?? {}) as Partial<ObjectMeta>;
  return keyOf({ name: nameOf(given, settings), namespace: namespaceOf(given, settings) });
}

function nameOf(given: Partial<ObjectMeta>, { primary }: DesiredObjectSettings): string {
  if (given.generateName === undefined || given.name !== undefined)
    return given.name ?? primary.metadata.name;
  throw new TerminalError(
    'desired() needs a metadata.name that it can repeat on each run, not a generateName.',
  );
}

function namespaceOf(
  given: Partial<ObjectMeta>,
  { type, primary }: DesiredObjectSettings,
): string | undefined {
  if (type.scope === 'Cluster') return undefined;
  const namespace = given.namespace ?? primary.metadata.namespace;
  if (namespace) return namespace;
  throw new TerminalError(
    `desired() must set metadata.namespace, because a ${primary.kind} is cluster-scoped and has no namespace.`,
  );
}

/** The metadata is built field by field, so that a copy of a stored object does not bring its UID or version along. */
function contentOf(
  manifest: JsonObject,
  given: Partial<ObjectMeta>,
  ofPrimary: ObjectMeta,
  isSecret: boolean,
): Content {
  const metadata = {
    annotations: withoutMarks(given.annotations, ofPrimary.annotations),
    finalizers: given.finalizers,
    labels: withoutMarks(given.labels, ofPrimary.labels),
  };
  const content = extended(manifest, { apiVersion: undefined, kind: undefined, metadata, status: undefined });
  if (PARTIAL_MARK in content) content[PARTIAL_MARK] = undefined;
  if (isSecret) encodeStringData(content);
  return content;
}

/** Labels or annotations copied from a stored object, or from the primary, must not bring along our marks or a deployment tool's. */
function withoutMarks(
  given: Record<string, string> | undefined,
  ofPrimary: Record<string, string> | undefined,
): Record<string, string> | undefined {
  if (!given) return undefined;
  const keys = Object.keys(given);
  const isMark = (key: string): boolean => isOurKey(key) || isCopiedTrackingMark(key, given[key], ofPrimary);
  if (keys.length > 0 && !keys.some(isMark)) return given;
  const kept = Object.entries(given).filter(([key]) => !isMark(key));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

const OUR_KEYS = new Set([
  MANAGED_BY_LABEL,
  OWNER_ANNOTATION,
  DEPENDENT_ANNOTATION,
  HASH_ANNOTATION,
  PRUNE_ANNOTATION,
  INPUTS_CHECK_LABEL,
  INPUTS_KEY_ANNOTATION,
  CONTENT_VERSION_ANNOTATION,
  FIELD_TOKENS_ANNOTATION,
  MANIFEST_KINDS_ANNOTATION,
]);

function isOurKey(key: string): boolean {
  return OUR_KEYS.has(key) || isPartitionLabel(key) || key.startsWith(SHARED_WITH_ANNOTATION_PREFIX);
}

function keysWithValue(data: object): string[] {
  return Object.keys(data)
    .filter((key) => (data as JsonObject)[key] !== undefined)
    .toSorted();
}

/** Ownership of `stringData` says nothing about `data`, where the server moves it and where others edit it. */
export function encodeStringData(secret: JsonObject): void {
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

const stringify = stableStringify.configure({ circularValue: TypeError });

/** A short digest of a JSON value, whatever the order of its keys. Hashes in clusters depend on it staying as it is. */
export function digest(value: object): string {
  return hash('sha256', stringify(value), 'base64url').slice(0, 22);
}

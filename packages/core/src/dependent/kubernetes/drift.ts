/**
 * Decides whether a stored object still matches the desired one.
 *
 * A change to the desired state shows in the hash annotation. A change by someone else shows in `managedFields`,
 * because any edit takes the field out of our entry there. Values are mostly not compared, since the server adds
 * defaults and respells them: it stores `cpu: 0.5` as `500m`.
 *
 * Suppose that we applied a Deployment with `spec.replicas: 2`:
 *
 * 1. The server adds `spec.strategy`. We never applied that field, so it is not looked at.
 * 2. Someone runs `kubectl scale --replicas=5`. `f:replicas` moves from our entry to kubectl's, so `findDrift`
 *    reports `spec.replicas`, and the next apply takes the field back.
 * 3. If a mutating webhook removes the field from every apply, the drift is still there afterwards. `tolerateDrift`
 *    then remembers it, so that we do not apply for ever.
 */
import type { MaybePromise } from '../../api/reconciler.ts';
import { internalsOf } from '../../api/run-internals.ts';
import type { KubernetesObject, OwnerReference } from '../../resource/object.ts';
import { isSecretType, type ResourceType } from '../../resource/resource-type.ts';
import { FIELD_TOKENS_ANNOTATION } from '../../resource/stored-names.ts';
import { field, isEmpty, isJsonObject, type Path } from '../../util/json.ts';
import type { DependentEntry, DependentScope } from './dependent-source.ts';
import { digest, type Content, type DesiredObject } from './desired-object.ts';
import { parseFieldOwners, type FieldOwners, type OwnedItem } from './field-owners.ts';
import { ownsField, readField } from './field-paths.ts';
import { compareTokens } from './field-tokens.ts';
import { stickyDrift, withoutOutgrownSize } from './sticky-fields.ts';

/** Whether an earlier run has found that this very version matches this desired state. */
export function isKnownToMatch<T extends KubernetesObject, P extends KubernetesObject>(
  scope: DependentScope<T, P>,
  desired: DesiredObject,
  actual: DependentEntry<T>,
): boolean {
  return !scope.options.match && actual.extracted.matches === matchKey(scope, desired, actual);
}

/** Whether an object of ours can stay as it is. `object` gives `actual`, parsed. */
export function matches<T extends KubernetesObject, P extends KubernetesObject>(
  scope: DependentScope<T, P>,
  desired: DesiredObject,
  actual: DependentEntry<T>,
  object: () => T,
): MaybePromise<boolean> {
  const { options, source, primary, context } = scope;
  if (!hasOwnerAnnotations(scope, actual) || !source.selects(actual, primary)) return false;
  if (!hasExpectedReference(desired, actual) && desired.lacksReference(object())) return false;
  // A missing mark only keeps an object, and can wait for the next write. A mark that no longer holds could lose data.
  if (actual.extracted.isPrunable && !scope.pruneMark) return false;
  if (options.createOnly) return true;
  const { tokens } = desired.settings;
  const recorded = tokens && object().metadata.annotations?.[FIELD_TOKENS_ANNOTATION];
  if (tokens && recorded !== compareTokens(tokens, object()).annotation) return false;
  if (options.match) return options.match(object(), desired.toObject() as T, primary, context);
  if (actual.extracted.hash !== desired.hash || actual.extracted.inputsCheck !== desired.inputsCheck)
    return false;
  const drifts = driftOf(scope, desired, actual, object);
  return (
    drifts.length === 0 ||
    internalsOf(context).primaryState.toleratedDrift?.get(toleranceKey(scope, desired)) ===
      digest([desired.fingerprint, drifts])
  );
}

/** Spares later runs the comparison, for as long as neither this version nor the desired state changes. */
export function noteMatch<T extends KubernetesObject, P extends KubernetesObject>(
  scope: DependentScope<T, P>,
  desired: DesiredObject,
  actual: DependentEntry<T>,
): void {
  const { extracted } = actual;
  const key = matchKey(scope, desired, actual);
  // The key mostly equals the hash, and sharing that string saves memory.
  extracted.matches = extracted.hash === key ? extracted.hash : key;
}

/** A match holds for one primary and dependent. Our annotations say which, unless a webhook has changed them. */
function matchKey<T extends KubernetesObject, P extends KubernetesObject>(
  scope: DependentScope<T, P>,
  { fingerprint, inputsCheck }: DesiredObject,
  actual: DependentEntry<T>,
): string {
  const state = inputsCheck ? `${fingerprint} ${inputsCheck}` : fingerprint;
  return hasOwnerAnnotations(scope, actual) ? state : `${state} ${scope.owner} ${scope.source.name}`;
}

/** Accepts the drift that is left after our apply, such as a mutating webhook's. Applying again would only loop. */
export function tolerateDrift<T extends KubernetesObject, P extends KubernetesObject>(
  scope: DependentScope<T, P>,
  desired: DesiredObject,
  applied: DependentEntry<T>,
): void {
  const drifts = driftOf(scope, desired, applied, readOnce(applied));
  if (drifts.length === 0) return;
  const { primaryState } = internalsOf(scope.context);
  primaryState.toleratedDrift ??= new Map();
  primaryState.toleratedDrift.set(toleranceKey(scope, desired), digest([desired.fingerprint, drifts]));
}

/** Parses the entry when it is first asked for. */
export function readOnce<T extends KubernetesObject>(entry: DependentEntry<T>): () => T {
  let object: T | undefined;
  return () => (object ??= entry.read());
}

function hasOwnerAnnotations<T extends KubernetesObject, P extends KubernetesObject>(
  { owner, source }: DependentScope<T, P>,
  { extracted }: DependentEntry<T>,
): boolean {
  return extracted.owner === owner && extracted.dependent === source.name;
}

/** Whether the cached metadata alone shows that an object of this primary has the right owner references. */
function hasExpectedReference(
  desired: DesiredObject,
  { extracted: { ownerType } }: DependentEntry<KubernetesObject>,
): boolean {
  if (desired.givenReferences) return false;
  const { apiVersion, kind } = desired.settings.primary;
  return !desired.refersToPrimary || (ownerType?.apiVersion === apiVersion && ownerType.kind === kind);
}

function driftOf<T extends KubernetesObject, P extends KubernetesObject>(
  { source, context }: DependentScope<T, P>,
  desired: DesiredObject,
  entry: DependentEntry<T>,
  object: () => T,
): Drift[] {
  const fieldOwners = parseFieldOwners(entry.extracted.managedFields, context.configuration.fieldManager);
  const apply = { type: source.resourceType, body: desired.enforced, stored: object, owners: fieldOwners };
  const drifts = findDrift(source.resourceType, withoutOutgrownSize(apply), fieldOwners, object);
  for (const path of stickyDrift(apply, desired)) drifts.push({ path, actual: readField(object(), path) });
  if (!hasExpectedReference(desired, entry))
    drifts.push(...findReferenceDrift(desired.ownerReferences, object()));
  for (const path of desired.settings.fixed) {
    const isUnset = readField(desired.content, path) !== undefined && readField(object(), path) === undefined;
    if (isUnset && !ownsField(fieldOwners.ours, path)) drifts.push({ path, actual: undefined });
  }
  return drifts;
}

function toleranceKey<T extends KubernetesObject, P extends KubernetesObject>(
  { source }: DependentScope<T, P>,
  { key }: DesiredObject,
): string {
  return `${source.resourceType.id} ${key}`;
}

/** A field that is no longer as we applied it, and what stands there now. */
interface Drift {
  readonly path: Path;
  readonly actual: unknown;
}

/** Gives the stored value. It is a function because `managedFields` settle most fields without parsing the object. */
type Found = () => unknown;

/**
 * Finds the fields of `applied` that others have changed or removed since we applied them.
 */
function findDrift(
  type: ResourceType,
  applied: Content,
  fieldOwners: FieldOwners,
  actual: () => KubernetesObject,
): Drift[] {
  const search = new DriftSearch(type);
  search.visit(applied, fieldOwners, actual);
  if (isSecretType(type)) {
    // The hash does not cover a Secret's values.
    for (const [key, value] of Object.entries(applied.data ?? {})) {
      const found = field(field(actual(), 'data'), key);
      if (typeof value === 'string' && !isSameBase64(value, found)) search.report(found, 'data', key);
    }
  }
  return search.drifts;
}

/** The applied owner references that `actual` lacks, or has in another form. */
function findReferenceDrift(applied: OwnerReference[] | undefined, actual: KubernetesObject): Drift[] {
  return (applied ?? [])
    .filter((reference) => !actual.metadata.ownerReferences?.some((other) => isContainedIn(reference, other)))
    .map(() => ({ path: ['metadata', 'ownerReferences'], actual: undefined }));
}

class DriftSearch {
  readonly drifts: Drift[] = [];
  readonly #type: ResourceType;
  readonly #path: string[] = [];

  constructor(type: ResourceType) {
    this.#type = type;
  }

  report(found: unknown, ...rest: string[]): void {
    this.drifts.push({ path: [...this.#path, ...rest], actual: found });
  }

  visit(value: unknown, owners: FieldOwners, found: Found): void {
    if (value === undefined || value === null) return;
    if (!owners.ours) {
      if (!needsNoOwner(this.#type, value, owners, found())) this.report(found());
    } else if (owners.isWhollyOurs) {
      // A free-form object stays in the entry even after losing all its fields.
      if (this.#type.origin !== 'builtIn' && isJsonObject(value) && !isContainedIn(value, found()))
        this.report(found());
    } else if (Array.isArray(value)) {
      this.#visitList(value, owners, found);
    } else if (isJsonObject(value)) {
      // Empty values are not stored, so removing an object that holds nothing else takes nothing out of the entry.
      if (!this.#isAtMetadata && isBlank(value) && found() === undefined) return this.report(undefined);
      for (const key of Object.keys(value)) {
        const part = value[key];
        if (part === undefined || part === null) continue;
        const partOwners = owners.ofField(key);
        if (typeof part === 'object' || !partOwners.ours)
          this.#descend(key, part, partOwners, fieldOf(found, key));
      }
    }
  }

  /** Every object has `metadata`, so it needs no check for having been removed. */
  get #isAtMetadata(): boolean {
    return this.#path.length === 1 && this.#path[0] === 'metadata';
  }

  #descend(key: string, value: unknown, owners: FieldOwners, found: Found): void {
    this.#path.push(key);
    this.visit(value, owners, found);
    this.#path.pop();
  }

  #visitList(items: unknown[], owners: FieldOwners, found: Found): void {
    const { keyNames, identify } = owners.list;
    let stored: Map<string, { position: number; item: unknown }> | undefined;
    const storedAs = ({ identity }: OwnedItem): { position: number; item: unknown } | undefined =>
      (stored ??= new Map(listIn(found()).map((item, position) => [identify(item), { position, item }]))).get(
        identity,
      );
    let lastPosition = -1;
    ownedItemsFor(items, owners).forEach((owned, index) => {
      if (!owned) return this.report(undefined, String(index));
      const earlier = this.drifts.length;
      this.#descend(String(index), items[index], owned.owners, () => storedAs(owned)?.item);
      // A removed item lingers in the entry through its empty fields, which were never stored. One that is still
      // ours as a whole is there, or was dropped from our own apply, as by a webhook.
      const mayBeRemoved = keyNames !== undefined && field(owned.owners.ours, '.') === undefined;
      if (items.length === 1 && !mayBeRemoved && this.drifts.length === earlier) return;
      const position = storedAs(owned)?.position;
      if (position === undefined) {
        this.drifts.length = earlier;
        if (mayBeRemoved) this.report(undefined, String(index));
        return;
      }
      // Reordering does not change `managedFields`, yet it changes the meaning of lists such as `env`.
      if (position < lastPosition) this.report(position, String(index));
      lastPosition = position;
    });
  }
}

/** For each applied item of a list, its item in our `managedFields` entry. No two get the same one. */
function ownedItemsFor(items: unknown[], { list }: FieldOwners): (OwnedItem | undefined)[] {
  const taken = new Set<OwnedItem | undefined>();
  const take = (owned: OwnedItem | undefined): OwnedItem | undefined => {
    if (taken.has(owned)) return undefined;
    taken.add(owned);
    return owned;
  };
  // Items that spell out their whole key go first. The server completed the others', as with a port's protocol.
  const paired = items.map((item) => take(list.items.get(list.identify(item))));
  items.forEach((item, index) => {
    if (paired[index] || !list.keyNames) return;
    for (const owned of list.items.values()) {
      const completes = (name: string): boolean =>
        (field(item, name) ?? field(owned.id, name)) === field(owned.id, name);
      if (!taken.has(owned) && list.keyNames.every(completes)) return void (paired[index] = take(owned));
    }
  });
  return paired;
}

/** This is not inlined, since a closure over `key` in the caller's loop would allocate on every turn. */
function fieldOf(found: Found, key: string): Found {
  return () => field(found(), key);
}

function listIn(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

function isBlank(value: unknown): boolean {
  if (Array.isArray(value)) return value.length === 0;
  if (!isJsonObject(value)) return !value;
  for (const key in value) if (!isBlank(value[key])) return false;
  return true;
}

/**
 * Whether a value that we do not own is in place all the same. The server records no owner for an empty keyed list,
 * nor for an object that holds nothing else. What others put into a list or an object then is an addition, unless
 * one of them owns it as a whole: that shows it to be atomic, and our value to have been replaced.
 */
function needsNoOwner(type: ResourceType, value: unknown, owners: FieldOwners, found: unknown): boolean {
  if (value === undefined || value === null) return true;
  if (typeof value !== 'object') return false;
  // Built-in kinds do not store empty lists, nor always what holds only those.
  if (found === undefined || found === null) {
    if (type.origin !== 'builtIn' || (isJsonObject(value) && isEmpty(value))) return false;
  } else if (!isEmpty(found) && owners.others.some(isEmpty)) {
    return false;
  }
  if (!isJsonObject(value)) return isEmpty(value);
  return Object.keys(value).every((key) =>
    needsNoOwner(type, value[key], owners.ofField(key), field(found, key)),
  );
}

/** The server drops the line breaks that `base64` prints. */
function isSameBase64(value: string, found: unknown): boolean {
  return value === found || value.replace(/[\r\n]/g, '') === found;
}

/** Whether `found` is `value`, but for fields that were added. */
function isContainedIn(value: unknown, found: unknown): boolean {
  if (Array.isArray(value)) {
    return (
      Array.isArray(found) &&
      found.length === value.length &&
      value.every((item, index) => isContainedIn(item, found[index]))
    );
  }
  if (!isJsonObject(value)) return value === undefined || value === null || value === found;
  return (
    isJsonObject(found) && Object.keys(value).every((key) => isContainedIn(value[key], field(found, key)))
  );
}

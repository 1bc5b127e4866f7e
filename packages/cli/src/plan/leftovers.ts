import type { KubernetesObject } from '@steersman/core';
import {
  DEPENDENT_ANNOTATION,
  describeRemovedFleet,
  keyOf,
  MANAGED_BY_LABEL,
  qualifiedName,
  type ClusterScan,
  type ControllerPlan,
  type ScannedObject,
} from '@steersman/core/tooling';

const KEPT_RIGHTS =
  'If the manifests are generated into a folder, they keep that right: pass it as --manifests.';
const PRUNING_VERBS = ['get', 'list', 'delete'];
const RELEASING_VERBS = ['get', 'list', 'patch'];

/**
 * The objects that earlier releases have left, and that no dependent or controller of the planned release looks after.
 */
export interface Leftovers {
  /** Objects and finalizers that nothing would ever update or remove, each with the remedy. */
  readonly stranded: string[];
  /** The primaries that the planned release does not select. */
  readonly unselected: string[];
  readonly pruned: string[];
  /** The questions that the plan cannot answer. */
  readonly unknown: string[];
  /** Whether the object is of a removed dependent, and reported here. */
  isLeftover(object: KubernetesObject | undefined): boolean;
}

/** The facts, apart from the cluster's content, that decide what becomes of a leftover. */
export interface LeftoverRules {
  /** Whether the planned release's RBAC allows these verbs on the object. */
  isAllowed(object: ScannedObject, verbs: readonly string[]): boolean;
  /** Whether another installation serves the primaries that this one does not select. */
  readonly isShared: boolean;
}

/** Compares what is in the cluster with the planned release, and with the writes that it would make. */
export function leftoversIn(
  scan: ClusterScan,
  controllers: readonly ControllerPlan[],
  rules: LeftoverRules,
): Leftovers {
  const stranded: string[] = [];
  const pruned: string[] = [];
  const unknown = scan.unread.length > 0 ? [unreadLine(scan)] : [];
  const leftoverUids = new Set<string | undefined>();
  const byUid = new Map(scan.items.map((item) => [item.metadata.uid, item]));
  const effects = controllers.flatMap(({ primaries }) => primaries).flatMap((primary) => primary.effects);
  const planned = new Map(effects.map(({ before, after }) => [before?.metadata.uid, after?.metadata]));
  const ownersWithObjects = new Set(scan.items.map(({ marks }) => marks?.ownerUid));
  const written = new Set(scan.items.map(({ marks }) => marks && `${marks.dependent}@${marks.ownerUid}`));
  const plans = new Map(
    controllers.map(({ name, primaries }) => [name, new Map(primaries.map((plan) => [plan.key, plan]))]),
  );
  const planOf = ({ metadata }: ScannedObject, controller: string) =>
    plans.get(controller)?.get(keyOf(metadata));
  /** A dependent that may be the object's own under a new name, and of which the plan cannot tell. */
  const unplannedHeirOf = ({ marks }: ScannedObject, owner: ScannedObject): string | undefined =>
    marks?.possibleHeirs.find(
      ({ controller, dependent, isSingle }) =>
        owner.roles.some((role) => role.isSelected && role.controller === controller) &&
        !planOf(owner, controller)?.evaluated.includes(dependent) &&
        !(isSingle && written.has(`${dependent}@${owner.metadata.uid}`)),
    )?.dependent;

  for (const item of scan.items) {
    const { title, marks, metadata } = item;
    const after = planned.get(metadata.uid);
    if (!rules.isShared || !isUnselected(item)) stranded.push(...strandedOn(item, after, rules));

    const owner = marks && byUid.get(marks.ownerUid);
    // An object whose primary has gone was retained or orphaned on purpose.
    if (!marks || !owner || metadata.deletionTimestamp) continue;
    if (isUnselected(owner)) {
      if (!rules.isShared) stranded.push(`${title}: its primary ${owner.title} is not selected.`);
      continue;
    }
    if (owner.roles.some(({ controller }) => planOf(owner, controller)?.isOrphaning)) continue;
    const isTakenOver = after && dependentIn(after) !== marks.dependent;
    if (marks.standing === 'declared' || isTakenOver) continue;
    const subject = `${title}, of the removed dependent "${marks.dependent}"`;
    if (marks.standing === 'dynamic') {
      unknown.push(`${title}: whether reconcile() still uses the dependent "${marks.dependent}"`);
      continue;
    }
    leftoverUids.add(metadata.uid);
    const heir = marks.isState || owner.metadata.deletionTimestamp ? undefined : unplannedHeirOf(item, owner);
    if (heir !== undefined)
      unknown.push(`${subject}: whether "${heir}", which is not planned, takes it over`);
    else if (marks.standing === 'prunable' && rules.isAllowed(item, PRUNING_VERBS)) pruned.push(subject);
    else stranded.push(`${subject}: ${reasonFor(item)}`);
  }

  const unselected = scan.items.filter(
    (item) =>
      isUnselected(item) &&
      (item.isOwnKind || item.finalizers.length > 0 || ownersWithObjects.has(item.metadata.uid)),
  );
  return {
    stranded,
    pruned,
    unknown,
    unselected: rules.isShared ? [] : unselected.map(({ title }) => title),
    isLeftover: (object) => object !== undefined && leftoverUids.has(object.metadata.uid),
  };
}

/** The finalizers and the fleets that an object would be left with. `after` is its metadata after the planned write. */
function strandedOn(
  item: ScannedObject,
  after: KubernetesObject['metadata'] | undefined,
  rules: LeftoverRules,
): string[] {
  const lines: string[] = [];
  // A state object's finalizer shares the fate of that object, which is judged as a dependent.
  for (const finalizer of item.marks?.isState ? [] : item.finalizers) {
    const isRemoved = after !== undefined && !after.finalizers?.includes(finalizer);
    const remedy = remedyForFinalizer(item, finalizer, isRemoved, rules);
    if (remedy) lines.push(`its deletion would hang on the finalizer ${finalizer}. ${remedy}`);
  }
  for (const { fleet, members, standing } of item.fleets)
    if (standing === 'stranded') lines.push(describeRemovedFleet(fleet, members));
  return lines.map((line) => `${item.title}: ${line}`);
}

function isUnselected({ roles }: ScannedObject): boolean {
  return roles.length > 0 && !roles.some(({ isSelected }) => isSelected);
}

function dependentIn({ annotations }: KubernetesObject['metadata']): string | undefined {
  return annotations?.[DEPENDENT_ANNOTATION]?.split('@')[0];
}

/** The remedy for a stranded finalizer. There is none if the planned release would remove it, now or at the deletion. */
function remedyForFinalizer(
  item: ScannedObject,
  finalizer: string,
  isRemoved: boolean,
  rules: LeftoverRules,
): string | undefined {
  const inUse = item.inUse.find(({ name }) => name === finalizer);
  if (inUse) return remedyForInUse(item, inUse.standing, rules);
  if (item.roles.length === 0)
    return 'Its kind has no controller any more. Delete it before this release, or remove the finalizer.';
  if (isUnselected(item))
    return 'Select it again or remove the finalizer; if another installation serves it, add --shared.';
  if (!rules.isAllowed(item, ['patch']))
    return `Add patch on ${qualifiedName(item.type)} to "permissions" for one release, so that the operator can remove it. ${KEPT_RIGHTS}`;
  if (isRemoved || item.roles.some((role) => role.isSelected && role.finalizerNames.includes(finalizer)))
    return undefined;
  // A reconciler may manage finalizers of its own, and a plan does not call it. So only names like the default are
  // reported.
  return finalizer.endsWith('/finalizer') ? 'Add it to "formerFinalizerNames", or remove it.' : undefined;
}

function remedyForInUse(
  item: ScannedObject,
  standing: ScannedObject['inUse'][number]['standing'],
  rules: LeftoverRules,
): string | undefined {
  if (standing === 'referenced') return undefined;
  if (standing === 'unrecorded')
    return rules.isShared
      ? undefined
      : 'Nothing refers to its kind any more, and nothing records that kind. Remove the finalizer.';
  return rules.isAllowed(item, RELEASING_VERBS)
    ? undefined
    : `Add ${RELEASING_VERBS.join(', ')} on ${qualifiedName(item.type)} to "permissions" for one release, so that the operator can remove it. ${KEPT_RIGHTS}`;
}

function reasonFor({ marks, type }: ScannedObject): string {
  if (marks?.isState)
    return 'it records external resources that nothing would delete. Keep the dependent for one release, with a reconcilePrecondition that is false.';
  if (marks?.standing === 'prunable')
    return `the generated RBAC would not let the operator prune it. Add ${PRUNING_VERBS.join(', ')} on ${qualifiedName(type)} to "permissions" for one release. ${KEPT_RIGHTS}`;
  return `it may hold data, so it stays and is no longer updated. To accept that, remove its label ${MANAGED_BY_LABEL}.`;
}

function unreadLine({ unread }: ClusterScan): string {
  const names = unread.map(({ name }) => name);
  const listed =
    names.length > 5
      ? `${names.slice(0, 5).join(', ')} and ${names.length - 5} more kinds`
      : names.join(', ');
  return `what is left among ${listed}, which could not be listed: ${unread[0]?.reason}`;
}

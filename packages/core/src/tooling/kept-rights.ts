/**
 * A release that drops a finalizer or a kind still has to remove what earlier releases have left. Its code no longer says
 * which rights that takes, so each release's rights are recorded, and a later one keeps those that it has dropped.
 */
import * as z from 'zod';
import type { Namespaces } from '../api/options.ts';
import type { Operator } from '../manager/operator.ts';
import { coversKind, type Permission } from '../resource/permission.ts';
import { resourceType } from '../resource/resource-type.ts';
import { parseOptions } from '../util/parse-options.ts';
import { permissionsOf } from './access.ts';

/** Enough to find an object, to take a finalizer off it and to prune it, but not to create or watch one. */
const UNDOING_VERBS = ['get', 'list', 'patch', 'delete'];

const rightsSchema = z.array(
  z.object({
    group: z.string(),
    plural: z.string(),
    scope: z.enum(['Namespaced', 'Cluster']).default('Namespaced'),
    verbs: z.array(z.string()),
    /** Absent for the controller's. */
    namespaces: z.union([z.enum(['all', 'current']), z.array(z.string())]).optional(),
  }),
);

/** The rights on one kind that undo what a release has done to it. */
export type RecordedRight = z.output<typeof rightsSchema>[number];

/**
 * Compares the rights that earlier releases have recorded with the operator's. `kept` are those that it no longer has
 * by itself, and `record` is what the next release needs to know. `source` names the record in errors.
 */
export function keptRightsOf(
  operator: Operator,
  earlier: unknown,
  source: string,
): { kept: Permission[]; record: RecordedRight[] } {
  const all = operator.manager.controllers.flatMap((controller) => {
    const { resource: primaryType, namespaces, permissions: declared = [] } = controller.configuration;
    const permissions = permissionsOf(controller, namespaces).filter(
      ({ subresource, names }) => !subresource && !names,
    );
    // The user takes back what the user has declared, and every release may patch the primaries of its own kinds.
    const isRecorded = (permission: Permission): boolean =>
      !declared.includes(permission) &&
      !(permission.resource === primaryType && primaryType.origin === 'own');
    return permissions.map((permission) => ({
      ...permission,
      watched: namespaces,
      isRecorded: isRecorded(permission),
    }));
  });
  // A kind that is now written as a service account has lost the operator's rights on purpose.
  const impersonated = operator.manager.controllers
    .flatMap(({ sources }) => sources.declaredDependents as { permissions?: readonly Permission[] }[])
    .flatMap(({ permissions = [] }) =>
      permissions.some(({ verbs }) => verbs.includes('impersonate')) ? permissions : [],
    );
  const isDropped = (right: RecordedRight): boolean => {
    const isOfKind = ({ resource }: Permission): boolean =>
      coversKind(resource, toPermission(right).resource);
    // The kind may still be in use, but in other namespaces, or as a reference or a primary, which needs no `delete`.
    const isGranted = (verb: string): boolean =>
      all.some(
        (one) => isOfKind(one) && [verb, '*'].some((each) => one.verbs.includes(each)) && reaches(one, right),
      );
    return !impersonated.some(isOfKind) && !right.verbs.every(isGranted);
  };
  const dropped = undoing(parseOptions(rightsSchema, earlier, source)).filter(isDropped);
  const current = all
    .filter(({ isRecorded }) => isRecorded)
    .map(({ resource: { group, plural, scope }, verbs, namespaces }) => ({
      group,
      plural,
      scope,
      verbs,
      namespaces,
    }));
  return { kept: dropped.map(toPermission), record: undoing([...rightsSchema.parse(current), ...dropped]) };
}

/**
 * Whether a permission of a controller that watches these namespaces holds wherever the right did. A right in all
 * namespaces has been narrowed on purpose, so any permission replaces it.
 */
function reaches(
  { namespaces, watched }: Permission & { watched: Namespaces },
  right: RecordedRight,
): boolean {
  const [given, needed] = [namespaces ?? watched, right.namespaces ?? watched];
  if (right.scope === 'Cluster' || given === 'all' || needed === 'all') return true;
  return given === 'current' || needed === 'current'
    ? given === needed
    : needed.every((one) => given.includes(one));
}

/** The rights on kinds that may have our finalizer or objects, each once and in a fixed order. A wildcard is too wide to keep. */
function undoing(rights: readonly RecordedRight[]): RecordedRight[] {
  const byText = new Map<string, RecordedRight>();
  for (const { group, plural, scope, verbs, namespaces } of rights) {
    if (!verbs.includes('patch') || ['*', 'events', 'podtemplates'].includes(plural)) continue;
    const right = {
      group,
      plural,
      scope,
      verbs: UNDOING_VERBS.filter((verb) => verbs.includes(verb)),
      namespaces,
    };
    byText.set(JSON.stringify(right), right);
  }
  return [...byText].toSorted(([a], [b]) => (a < b ? -1 : 1)).map(([, right]) => right);
}

function toPermission({ group, plural, scope, verbs, namespaces }: RecordedRight): Permission {
  const resource = resourceType({ group, plural, scope, version: '*', kind: '*', origin: 'foreign' });
  return { resource, verbs, namespaces };
}

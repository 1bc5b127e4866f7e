import { isDeepStrictEqual } from 'node:util';
import type { InstallationTarget } from '@steersman/core';
import type { Access } from '@steersman/core/tooling';
import { accountOf, roleObjects, rolesOf, sharedRoleNameOf } from '../rbac.ts';
import { action, literal, optional, range, value, when, type Documents } from './template.ts';

/** The operator's rules, if its controllers watch these namespaces in place of those that it was loaded with. */
export type AccessFor = (namespaces?: string[]) => Access;

/** These stand for the namespaces that a release watches. No real namespace has such a name. */
const [WATCHED, ALSO_WATCHED] = ['<watched>', '<also watched>'];

/** The account and its roles, which follow the value `watchNamespaces`. */
export function rbacTemplate(accessFor: AccessFor, target: InstallationTarget): Documents {
  const account = accountOf(target);
  const annotations = optional('(.Values.serviceAccount).annotations');
  return [
    { ...account, metadata: { ...account.metadata, annotations } },
    ...when('not .Values.watchNamespaces', rolesOf(accessFor(), target)),
    ...when('.Values.watchNamespaces', narrowedRoles(accessFor, target)),
  ];
}

function narrowedRoles(accessFor: AccessFor, target: InstallationTarget): Documents {
  const access = accessFor([WATCHED]);
  const watchedRulesIn = ({ namespaces }: Access) => namespaces.find(([name]) => name === WATCHED)?.[1] ?? [];
  // A controller of several namespaces may need a finalizer, which one of a single namespace does not.
  const [ofOne, ofSeveral] = [watchedRulesIn(access), watchedRulesIn(accessFor([WATCHED, ALSO_WATCHED]))];
  const watchedRules = isDeepStrictEqual(ofOne, ofSeveral)
    ? ofOne
    : [
        action('if eq (len $.Values.watchNamespaces) 1'),
        ...ofOne,
        action('else'),
        ...ofSeveral,
        action('end'),
      ];

  // The code may name a namespace that is watched too. The one Role there then has both sets of rules.
  const fixed = access.namespaces.filter(([name]) => name !== WATCHED);
  const roleIn = (namespace: string, rules: Documents): Documents =>
    roleObjects(target, { name: sharedRoleNameOf(target), namespace }, rules);
  const others = ['without (uniq .Values.watchNamespaces)', ...fixed.map(([name]) => literal(name))].join(
    ' ',
  );
  return [
    ...rolesOf({ ...access, namespaces: [] }, target),
    ...fixed.flatMap(([name, rules]) =>
      roleIn(name, [...rules, ...when(`has ${literal(name)} .Values.watchNamespaces`, watchedRules)]),
    ),
    ...range(`$namespace := ${others}`, roleIn(value('$namespace'), watchedRules)),
  ];
}

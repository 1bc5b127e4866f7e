/**
 * Keeps tenants from writing the state objects of external dependents, which name the resources that the operator
 * updates and deletes. RBAC cannot do that, since it cannot leave some names out of a right to edit Secrets.
 *
 * A signature would need a key that has to survive each backup, and could not tell an earlier release from a tenant.
 */
import type { InstallationTarget, KubernetesObject } from '@steersman/core';
import { ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding } from '@steersman/core/kinds';
import {
  DEPENDENT_ANNOTATION,
  MANAGED_BY_LABEL,
  OWNER_ANNOTATION,
  STATE_KEY,
  STATE_NAME,
  type Description,
} from '@steersman/core/tooling';
import { roleObjects, sharedRoleNameOf } from './rbac.ts';

/**
 * The right to write state. No such kind exists, so no role for Secrets or ConfigMaps includes it. It is checked for
 * the whole cluster, so a wildcard within a namespace does not either.
 */
const RIGHT = { group: 'steersman.dev', resource: 'externalstates', verb: 'update' };

const RECORDS = `data[?'${STATE_KEY}']`;
const LABEL = `metadata.?labels[?'${MANAGED_BY_LABEL}']`;

/** The records, and the marks that say whose they are. Anybody may remove a mark, which the operator puts back. */
const PROTECTED = [
  RECORDS,
  LABEL,
  `metadata.?annotations[?'${OWNER_ANNOTATION}']`,
  `metadata.?annotations[?'${DEPENDENT_ANNOTATION}']`,
];

/** The name of the policy and its binding, and that of the ClusterRole which lets an account write state. */
export function stateProtectionNamesOf(target: InstallationTarget): { policy: string; role: string } {
  return {
    policy: `state.${target.name}.${target.namespace}`,
    role: `${sharedRoleNameOf(target)}:state-writer`,
  };
}

/**
 * The admission policy, and the role that exempts the operator from it. That role is apart from the operator's others, so
 * that it stays for as long as the policy does, also after a rollback to manifests that have neither.
 */
export function stateProtectionOf(
  { stateObjects }: Description,
  target: InstallationTarget,
): KubernetesObject[] {
  if (stateObjects.length === 0) return [];
  const { policy: name, role } = stateProtectionNamesOf(target);
  const metadata = { name, labels: target.podLabels };
  const resources = [...new Set(stateObjects.map(({ plural }) => plural))].toSorted();
  const managers = [...new Set(stateObjects.map(({ managedBy }) => managedBy))].toSorted();
  // The operator trusts a state object that has lost its label, and refuses one that has another's.
  // Kubernetes 1.30 cannot compile optMap() here.
  const isOurs = (object: string): string =>
    `${object}.?${LABEL}.orValue(${JSON.stringify(managers[0])}) in ${JSON.stringify(managers)}`;
  const isKept = (path: string): string =>
    `(!object.?${path}.hasValue() || object.?${path} == oldObject.?${path})`;
  const policy = {
    apiVersion: ValidatingAdmissionPolicy.apiVersion,
    kind: ValidatingAdmissionPolicy.kind,
    metadata,
    spec: {
      failurePolicy: 'Fail',
      matchConstraints: {
        resourceRules: [
          { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE', 'UPDATE'], resources },
        ],
      },
      matchConditions: [
        {
          name: 'is-state',
          expression: `object.metadata.?name.orValue('').matches('${STATE_NAME.source}') && object.?${RECORDS}.hasValue()`,
        },
        { name: 'is-ours', expression: isOurs('object') },
      ],
      validations: [
        {
          expression:
            `(oldObject != null && ${isOurs('oldObject')} && ${PROTECTED.map(isKept).join(' && ')}) || ` +
            `authorizer.group('${RIGHT.group}').resource('${RIGHT.resource}').check('${RIGHT.verb}').allowed()`,
          reason: 'Forbidden',
          message:
            `This object records which external resources the operator "${target.name}" changes and deletes. ` +
            `To write it, as in a restore, you need a ClusterRoleBinding to "${role}".`,
        },
      ],
    },
  };
  const binding = {
    apiVersion: ValidatingAdmissionPolicyBinding.apiVersion,
    kind: ValidatingAdmissionPolicyBinding.kind,
    metadata,
    spec: { policyName: name, validationActions: ['Deny'] },
  };
  const rule = { apiGroups: [RIGHT.group], resources: [RIGHT.resource], verbs: [RIGHT.verb] };
  return [...roleObjects(target, { name: role }, [rule]), policy, binding];
}

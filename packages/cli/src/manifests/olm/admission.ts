/**
 * A bundle cannot hold an admission policy, so the one that protects external state goes into a file beside it. The
 * operator must not run unprotected, so its pods need a ConfigMap that only this file creates.
 */
import type { InstallationTarget } from '@steersman/core';
import type { Deployment } from '@steersman/core/kinds';
import { progress } from '../../terminal.ts';
import { toYamlStream } from '../../yaml-output.ts';
import type { Objects } from '../objects.ts';
import { admissionMarkerOf } from './conventions.ts';

/** The file, if the operator needs one. */
export function admissionFilesOf({ admission }: Objects, target: InstallationTarget): Record<string, string> {
  if (admission.length === 0) return {};
  const { name, namespace, podLabels: labels } = target;
  progress(
    'OLM cannot install the policy that protects the state of external dependents. ' +
      `The operator starts once admission.yaml is applied, which is made for the namespace ${namespace}.`,
  );
  const marker = {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: admissionMarkerOf(name), namespace, labels },
  };
  return { 'admission.yaml': toYamlStream([...admission, marker]) };
}

/** The Deployment, whose pods do not start without that file's ConfigMap. */
export function waitingForAdmission(
  { admission, deployment }: Objects,
  { name }: InstallationTarget,
): Deployment {
  const copy = structuredClone(deployment);
  const container = copy.spec?.template.spec?.containers[0];
  if (container && admission.length > 0)
    container.envFrom = [...(container.envFrom ?? []), { configMapRef: { name: admissionMarkerOf(name) } }];
  return copy;
}

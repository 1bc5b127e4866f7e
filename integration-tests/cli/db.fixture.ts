import { defineResource, KubernetesDependentResource, Operator, type OperatorOptions } from '@steersman/core';
import { ConfigMap, PersistentVolumeClaim, PodDisruptionBudget, ServiceAccount } from '@steersman/core/kinds';

export const Db = defineResource({ group: 'leftovers.cli.test', version: 'v1', kind: 'Db' });
export const Backup = defineResource({ group: 'leftovers.cli.test', version: 'v1', kind: 'Backup' });

const configMap = (name: string, suffix = name) =>
  new KubernetesDependentResource(ConfigMap, {
    name,
    desired: ({ metadata }) => ({ metadata: { name: `${metadata.name}-${suffix}` } }),
  });
const budget = new KubernetesDependentResource(PodDisruptionBudget, {
  desired: () => ({ spec: { maxUnavailable: 0 } }),
});
const claim = new KubernetesDependentResource(PersistentVolumeClaim, {
  desired: () => ({ spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } } }),
});
const account = new KubernetesDependentResource(ServiceAccount, { adopt: true, desired: () => ({}) });

/** The release `old` is the one that runs. `careless` strands things in every way, and `careful` in none. */
export function dbOperator(release: string, options: OperatorOptions = {}) {
  const dependents = {
    old: [configMap('config'), configMap('extra'), budget, claim],
    careless: [configMap('config')],
    careful: [configMap('settings', 'config'), claim, account],
  }[release]!;
  const reconciler = { reconcile() {}, cleanup() {} };
  const operator = new Operator(options).register(reconciler, {
    resource: Db,
    workflow: { dependents },
    labelSelector: release === 'careless' ? 'tier=gold' : undefined,
    permissions:
      release === 'careful' ? [{ resource: PodDisruptionBudget, verbs: ['get', 'list', 'delete'] }] : [],
  });
  const accounts = { resource: ServiceAccount, name: 'accounts', labelSelector: 'watched' };
  operator.register(release === 'careless' ? { reconcile() {} } : { ...reconciler }, accounts);
  return release === 'careless' ? operator : operator.register({ ...reconciler }, { resource: Backup });
}

export default dbOperator(process.env.RELEASE ?? 'old');

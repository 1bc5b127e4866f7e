import {
  defineResource,
  ExternalDependentResource,
  KubernetesDependentResource,
  Operator,
  ReferencedDependentResource,
  type OperatorOptions,
} from '@steersman/core';
import {
  ConfigMap,
  PersistentVolumeClaim,
  PodDisruptionBudget,
  Secret,
  ServiceAccount,
} from '@steersman/core/kinds';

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
// An object that one dependent writes and another refers to has both a label and a finalizer.
const reference = new ReferencedDependentResource(ConfigMap, {
  name: 'reference',
  reference: ({ metadata }) => `${metadata.name}-config`,
});

const user = new ExternalDependentResource({
  name: 'user',
  desired: () => ({}),
  fetch: () => ({}),
  create: () => ({}),
});
const secret = (name: string, suffix = name) => ({
  dependent: new KubernetesDependentResource(Secret, {
    name,
    fixedAtCreation: ['data.password'],
    desired: ({ metadata }) => ({
      metadata: { name: `${metadata.name}-${suffix}` },
      stringData: { password: 'generated' },
    }),
  }),
  dependsOn: [user],
});

/** The release `old` is the one that runs. `careless` strands things in every way, and `careful` in none. */
export function dbOperator(release: string, options: OperatorOptions = {}) {
  const config = configMap(release === 'careful' ? 'settings' : 'config', 'config');
  const login = secret(release === 'careful' ? 'credentials' : 'login', 'login');
  const always = [config, { dependent: reference, dependsOn: [config] }, user, login];
  const dependents = {
    old: [...always, configMap('extra'), budget, claim, secret('key')],
    careless: always,
    careful: [...always, claim, account, secret('key')],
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

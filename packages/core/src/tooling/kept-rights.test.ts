import { expect, test } from '@jest/globals';
import { KubernetesDependentResource } from '../dependent/kubernetes/kubernetes-dependent.ts';
import { ReferencedDependentResource } from '../dependent/references/referenced-dependent.ts';
import { Operator } from '../manager/operator.ts';
import { Secret, Service } from '../resource/kinds.ts';
import { keptRightsOf } from './kept-rights.ts';

const secret = (namespaces?) => new KubernetesDependentResource(Secret, { desired: () => ({}), namespaces });
const reference = new ReferencedDependentResource(Secret, { reference: () => 'credentials' });
const release = (dependent) =>
  new Operator({ logLevel: 'silent' }).register(
    { reconcile() {} },
    { resource: Service, name: 'notes', namespaces: ['home'], workflow: { dependents: [dependent] } },
  );
const verbs = ['get', 'list', 'patch', 'delete'];

test.each([
  ['is now only referred to', secret(), reference, [{ verbs, namespaces: undefined }]],
  ['has left a namespace', secret(['far']), secret(), [{ verbs, namespaces: ['far'] }]],
  ['is used in more namespaces', secret(), secret(['home', 'far']), []],
  ['is no longer used everywhere', secret('all'), secret(), []],
])('the rights that are kept on a kind that %s', (_, before, after, expected) => {
  const { record } = keptRightsOf(release(before), [], 'record');
  const { kept } = keptRightsOf(release(after), record, 'record');
  expect(kept.filter(({ resource }) => resource.plural === 'secrets')).toMatchObject(expected);
});

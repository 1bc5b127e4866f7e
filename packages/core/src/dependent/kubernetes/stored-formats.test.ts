import { expect, test } from '@jest/globals';
import { PRUNE_ANNOTATION } from '../../resource/stored-names.ts';
import { ConfigMap, Secret } from '../../resource/kinds.ts';
import { digestOfInputs, digestsOf, rolloutMetadataFor, withRolloutAnnotation } from './rollout.ts';
import { tokensFor } from './field-tokens.ts';
import { managedByValue, pruneMarkFor } from './owner.ts';
import { DesiredObject } from './desired-object.ts';

// What these tests pin is stored in clusters. Changing it rewrites every object, or rolls every pod, on an upgrade.

/** Of `[{"data":{"a":"é","b":"2"},"metadata":{}},["v1",{"steersman.dev/managed-by":"sites.example.com"},true,null]]`. */
const HASH = 'gzjReE1uhLuFIaNuZvKSBy';

const primary = {
  apiVersion: 'example.com/v1',
  kind: 'Site',
  metadata: { name: 'blog', namespace: 'web', uid: 'u-1' },
};
const wanted = (type, desired, rest = {}) =>
  new DesiredObject(desired, {
    type,
    primary,
    dependentName: 'html',
    labels: { 'steersman.dev/managed-by': 'sites.example.com' },
    isGarbageCollected: true,
    isCreateOnly: false,
    ceded: [],
    fixed: [],
    ...rest,
  });

test("an object's labels, annotations and hash stay as they are", () => {
  expect(wanted(ConfigMap, { data: { b: '2', a: 'é' } }).toObject()).toEqual({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: {
      name: 'blog',
      namespace: 'web',
      labels: { 'steersman.dev/managed-by': 'sites.example.com' },
      annotations: {
        'steersman.dev/owner': 'web/blog@u-1',
        'steersman.dev/dependent': 'html@web/blog',
        'steersman.dev/desired-hash': HASH,
      },
      ownerReferences: [
        {
          apiVersion: 'example.com/v1',
          kind: 'Site',
          name: 'blog',
          uid: 'u-1',
          controller: true,
          blockOwnerDeletion: true,
        },
      ],
    },
    data: { a: 'é', b: '2' },
  });
  expect(wanted(ConfigMap, { data: { a: 'é', c: undefined, b: '2' } }).hash).toBe(HASH);
});

test.each(['ceded', 'fixed'])('the hash leaves out a %s field', (option) => {
  const { hash } = wanted(ConfigMap, { data: { b: '2', a: 'é', c: '3' } }, { [option]: [['data', 'c']] });
  expect(hash).toBe(HASH);
});

test('the record of tokens stays as it is, and the hash leaves it out', () => {
  const fixed = [
    { field: 'stringData.password', token: () => 2 },
    { field: ['data', 'tls.key'], token: () => undefined },
  ];
  const tokens = tokensFor(fixed, primary, undefined);
  expect(
    wanted(ConfigMap, { data: { b: '2', a: 'é' } }, { tokens }).toObject().metadata.annotations,
  ).toMatchObject({
    'steersman.dev/desired-hash': HASH,
    'steersman.dev/field-tokens': '{"data.password":"aKkBUsBFBfXy85ezHBNEcF","data.tls.key":""}',
  });
});

test('the annotation on a pod template stays as it is', () => {
  const input = { kind: 'ConfigMap', metadata: { name: 'blog', namespace: 'web' }, data: { a: '1' } };
  const template = { metadata: { annotations: { 'steersman.dev/inputs': 'qJQOpdojRbC1osoiETu_Iy' } } };
  const stamped = (spec) => withRolloutAnnotation({ spec }, digestOfInputs([input])).spec;
  expect(stamped({ template: {} })).toEqual({ template });
  expect(stamped({ jobTemplate: { spec: { template: {} } } })).toEqual({
    jobTemplate: { spec: { template } },
  });
  expect(() => stamped({})).toThrow('needs a pod template');
});

test("the check on a workload stays as it is, and cannot be worked out without the Secret's UID", () => {
  const marks = (uid, password) =>
    rolloutMetadataFor(
      digestsOf([
        { kind: 'Secret', metadata: { name: 'db', uid, resourceVersion: '7' }, data: { password } },
      ]),
      undefined,
    );
  const keyedHash = (...secret) => marks(...secret).check.split('.')[2];
  expect(marks('u-1', 'YQ==')).toEqual({
    annotation: '-_U0Y41julrEm2GgKcP6us',
    check: '1.-_U0Y41julrEm2GgKcP6us.16765fd017e475b710faceeb987b1e1e',
  });
  expect(marks('u-1', 'Yg==').annotation).toBe(marks('u-1', 'YQ==').annotation);
  expect(new Set([keyedHash('u-1', 'YQ=='), keyedHash('u-1', 'Yg=='), keyedHash('u-2', 'YQ==')]).size).toBe(
    3,
  );
});

test("a Secret's key annotation stands in for its UID", () => {
  const keyOf = (metadata) =>
    digestsOf([{ kind: 'Secret', metadata: { name: 'db', ...metadata }, data: { password: 'YQ==' } }])
      .versioned.key;
  expect(keyOf({ uid: 'u-2', annotations: { 'steersman.dev/inputs-key': 'u-1' } })).toBe(
    keyOf({ uid: 'u-1' }),
  );
});

test('the mark that lets an object be pruned names its kind, and its controller without a version', () => {
  const resource = { id: 'sites.v1.example.com' };
  const markOf = (name) =>
    pruneMarkFor({ name, resource, fieldManager: 'sites.example.com' }, { kind: 'Service' });
  expect([markOf(resource.id), markOf('dns')]).toEqual(['Service@sites.example.com', 'Service@dns']);
  expect(PRUNE_ANNOTATION).toBe('steersman.dev/prunable');
});

test('a field manager that is no label value is shortened in a way that stays as it is', () => {
  expect(managedByValue('sites.example.com')).toBe('sites.example.com');
  expect(managedByValue('my operator')).toBe('my-operator-057738928f99');
  expect(managedByValue('x'.repeat(100))).toHaveLength(63);
});

test("no stored hash depends on a Secret's values", () => {
  const [a, b] = ['a', 'b'].map((password) =>
    wanted(Secret, { stringData: { password }, data: { key: btoa(password) } }),
  );
  expect(a.hash).toBe(b.hash);
  expect(a.hash).toBe('n_TyJWsMMEWYii4vetCzL_');
  expect(wanted(Secret, { data: { key: undefined, password: '' } }).hash).not.toBe(a.hash);
  expect(a.fingerprint).not.toBe(b.fingerprint);
  expect(digestOfInputs([a.toObject()])).toBe(digestOfInputs([b.toObject()]));
});

test('a copy of a stored object brings neither its identity nor our annotations along, and is left untouched', () => {
  const original = wanted(ConfigMap, { data: { a: '1' } });
  const stored = {
    ...original.toObject(undefined, { uid: 'other', resourceVersion: '5' }),
    status: { a: 1 },
  };
  const before = JSON.stringify(stored);
  expect(wanted(ConfigMap, stored).toObject()).toEqual(original.toObject());
  expect(JSON.stringify(stored)).toBe(before);
});

test('the hash changes with all that only a new apply would take off the object', () => {
  const ownerReferences = [{ apiVersion: 'v1', kind: 'Pod', name: 'other', uid: 'u-2' }];
  const variants = [
    wanted(ConfigMap, {}),
    wanted(ConfigMap, {}, { isGarbageCollected: false }),
    wanted(ConfigMap, {}, { labels: { 'owner-shard.steersman.dev/sites': '1-of-2' } }),
    ...[
      { ownerReferences },
      { labels: { a: '1' } },
      { annotations: { a: '1' } },
      { finalizers: ['a/b'] },
    ].map((metadata) => wanted(ConfigMap, { metadata })),
  ];
  expect(new Set(variants.map(({ hash }) => hash)).size).toBe(variants.length);
});

test('ceding all labels or annotations does not cede our own', () => {
  const ceded = [
    ['metadata', 'labels'],
    ['metadata', 'annotations'],
  ];
  const object = wanted(ConfigMap, { metadata: { labels: { a: '1' }, annotations: { b: '2' } } }, { ceded });
  expect(object.toObject(object.enforced)).toEqual(wanted(ConfigMap, {}).toObject());
});

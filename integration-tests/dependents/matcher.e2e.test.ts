import { expect, test } from '@jest/globals';
import { isApiError } from '@steersman/core';
import { ConfigMap, Deployment, NetworkPolicy, Secret, Service } from '@steersman/core/kinds';
import { useTestCluster } from '@steersman/testing/jest';
import fc from 'fast-check';
import { INTERNALS } from '../../packages/core/src/api/run-internals.ts';
import { CacheEntry } from '../../packages/core/src/cache/entry.ts';
import { WireObject } from '../../packages/core/src/client/wire/wire-object.ts';
import {
  dependentProjection,
  KubernetesDependentSource,
} from '../../packages/core/src/dependent/kubernetes/dependent-source.ts';
import { matches } from '../../packages/core/src/dependent/kubernetes/drift.ts';
import { ownerValue } from '../../packages/core/src/dependent/kubernetes/owner.ts';
import { DesiredObject } from '../../packages/core/src/dependent/kubernetes/desired-object.ts';
import { jsonCopy } from '../../packages/core/src/util/json.ts';
import { foreignKind, workload } from './harness.fixture.ts';

const { type: Gadget, crd } = foreignKind('Gadget');
const env = useTestCluster({ crds: [crd] });
const MANAGER = 'ours';

const some = (shape) => fc.record(shape, { requiredKeys: [], noNullPrototype: true });
const oneOf = (...values) => fc.constantFrom(...values);
const text = oneOf('', 'x', 'y');
const texts = fc.array(text, { maxLength: 2 });
const map = some({ a: text, b: text });
const named = fc.shuffledSubarray([{ name: 'A', value: 'x' }, { name: 'B', value: '' }, { name: 'C' }]);
const quantities = some({ cpu: oneOf('1000m', '0.5'), memory: oneOf('1024Mi') });
const container = some({
  args: texts,
  env: named,
  workingDir: text,
  resources: some({ limits: quantities }),
  securityContext: some({ privileged: oneOf(false), capabilities: some({ drop: texts }) }),
  ports: fc.shuffledSubarray([{ containerPort: 53 }, { containerPort: 53, protocol: 'UDP' }]),
});
const servicePorts = [
  { name: 'tcp', port: 53 },
  { name: 'udp', port: 53, protocol: 'UDP' },
  { name: 'web', port: 80, targetPort: 'web' },
];
const finalizers = fc.subarray(['example.com/a', 'example.com/b']);

const kinds = [
  [
    Deployment,
    fc
      .tuple(container, some({ replicas: oneOf(0, 2), paused: oneOf(false) }))
      .map((parts) => workload(...parts)),
  ],
  [
    Service,
    fc
      .tuple(fc.shuffledSubarray(servicePorts, { minLength: 1 }), some({ selector: map }))
      .map(([ports, rest]) => ({ spec: { clusterIP: 'None', ports, ...rest } })),
  ],
  [ConfigMap, some({ data: map, metadata: some({ labels: map, finalizers }) })],
  [Secret, some({ stringData: map })],
  [
    NetworkPolicy,
    some({ spec: some({ podSelector: some({ matchLabels: map }), ingress: oneOf([], [{}]) }) }),
  ],
  [
    Gadget,
    some({ spec: some({ size: oneOf(1, 2), tags: texts, parts: named, free: some({ map, texts, text }) }) }),
  ],
];

/** What others can change in an object. */
const contentOf = ({ metadata: { labels, finalizers: held }, ...rest }) => ({
  ...rest,
  metadata: { labels, finalizers: held },
  status: undefined,
});

/** Each JSON Patch that removes, changes, extends or reorders one part of a value. */
function* editsOf(value, path = '') {
  if (path && path !== '/metadata') yield { op: 'remove', path };
  if (Array.isArray(value)) {
    yield {
      op: 'add',
      path,
      value: [...value, typeof value[0] === 'object' ? { name: 'z' } : 'example.com/z'],
    };
    if (value.length > 1) yield { op: 'add', path, value: value.toReversed() };
  } else if (typeof value === 'object') {
    yield { op: 'add', path, value: { ...value, z: 'eno=' } };
  } else {
    yield { op: 'add', path, value: { string: 'eno=', number: 9, boolean: !value }[typeof value] };
  }
  if (typeof value !== 'object' || value === null) return;
  for (const [key, child] of Object.entries(value))
    if (child !== undefined) yield* editsOf(child, `${path}/${key.replaceAll('/', '~1')}`);
}

let objects = 0;

test.each(kinds.map(([type, desired]) => [type.kind, type, desired]))(
  'says of a %s that it matches after an apply, and only if another would change nothing',
  async (_, type, desiredObjects) => {
    const verdicts = new Set();
    const primary = await env.client.create(ConfigMap, { metadata: { generateName: 'primary-' } });
    const context = { configuration: { fieldManager: MANAGER }, [INTERNALS]: { primaryState: {} } };
    const source = new KubernetesDependentSource(type, 'd', undefined, context);
    const scope = { options: {}, source, primary, owner: ownerValue(primary), context };
    const labels = source.labelsFor(primary);
    const settings = {
      type,
      dependentName: 'd',
      labels,
      primary,
      isGarbageCollected: true,
      ceded: [],
      fixed: [],
    };
    const property = async (desired, choices) => {
      const desiredObject = new DesiredObject(
        { ...desired, metadata: { ...desired.metadata, name: `object-${++objects}` } },
        settings,
      );
      const wanted = jsonCopy(desiredObject.toObject());
      const apply = () => env.client.apply(type, wanted, { fieldManager: MANAGER });
      const isMatching = (object) =>
        matches(
          scope,
          desiredObject,
          new CacheEntry(WireObject.of(object), dependentProjection(MANAGER)),
          () => object,
        );

      let object = await apply();
      expect(isMatching(object)).toBe(true);
      for (const choice of choices) {
        // Edits to what we have applied are the telling ones, and it shows the empty lists that the server hides.
        const edits = [...editsOf(contentOf(choice % 3 ? wanted : object))].filter(({ path }) =>
          /^\/(spec|data|metadata\/)/.test(path),
        );
        const edit = edits[Math.floor(choice / 3) % edits.length];
        const edited = await env.client.patch(type, object, [edit]).catch((error) => {
          if (!isApiError(error) || error.code === 404) throw error;
        });
        if (!edited) continue;
        const isMatch = isMatching(edited);
        verdicts.add(isMatch);
        object = await apply().catch((error) => {
          // What the edit has added may not go together with what we apply.
          if (isMatch || !isApiError(error, 422)) throw error;
        });
        if (!object) return;
        if (isMatch) expect({ edit, ...contentOf(object) }).toEqual({ edit, ...contentOf(edited) });
        expect({ edit, isMatch: isMatching(object) }).toEqual({ edit, isMatch: true });
      }
    };
    const choices = fc.array(fc.noBias(fc.nat(10_000)), { minLength: 3, maxLength: 3 });
    await fc.assert(fc.asyncProperty(desiredObjects, choices, property), {
      seed: 7,
      numRuns: 15,
      endOnFailure: true,
    });
    expect(verdicts).toEqual(new Set([true, false]));
  },
);

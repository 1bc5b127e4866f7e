/**
 * Whatever happened before, an object ends as it would if it were created now. Each trial takes an object through a
 * state A, an edit by someone else and a state B, and compares it with an object that was created as B.
 *
 * For a longer run, set STEERSMAN_CONVERGENCE_RUNS to the trials for each kind, and perhaps STEERSMAN_CONVERGENCE_SEED.
 */
import { isDeepStrictEqual } from 'node:util';
import { expect, test } from '@jest/globals';
import { getCondition, isApiError, KubernetesDependentResource, Operator } from '@steersman/core';
import { Secret } from '@steersman/core/kinds';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import fc from 'fast-check';
import { backupCrd, KINDS } from './convergence.fixture.ts';
import { App } from './harness.fixture.ts';

const numRuns = Number(process.env.STEERSMAN_CONVERGENCE_RUNS ?? 8);
const seed = Number(process.env.STEERSMAN_CONVERGENCE_SEED ?? 1);
const env = useTestCluster({ crds: [App, backupCrd] });
const EDITOR = 'editor';

/** What tells two objects apart by design: their names, the history of their inputs, and what the server allocates. */
const MASKED = new Set([
  'steersman.dev/owner',
  'steersman.dev/dependent',
  'steersman.dev/content-version',
  'steersman.dev/inputs-check',
  'deprecated.daemonset.template.generation',
  'batch.kubernetes.io/controller-uid',
  'batch.kubernetes.io/job-name',
  'controller-uid',
  'job-name',
]);
/** A Secret's version stands in for its values in the pod template, which the hash covers. */
const MASKED_WITH_SECRET_INPUT = new Set(['steersman.dev/inputs', 'steersman.dev/desired-hash']);
const ALLOCATED = new Set(['clusterIP', 'clusterIPs', 'nodePort', 'healthCheckNodePort']);

function comparable({ metadata: { labels, annotations }, ...rest }, hasSecretInput) {
  const mask = (key, value) => {
    if (MASKED.has(key) || (hasSecretInput && MASKED_WITH_SECRET_INPUT.has(key))) return undefined;
    // An empty list means the same as none, and the server records no owner by which it could be removed.
    if (isDeepStrictEqual(value, [])) return undefined;
    // Nor does a free-form object have an owner once the editor has removed its last key.
    if (key === 'free' && isDeepStrictEqual(value, {})) return undefined;
    return ALLOCATED.has(key) && String(value) !== 'None' ? 'allocated' : value;
  };
  return JSON.parse(JSON.stringify({ ...rest, status: undefined, labels, annotations }, mask));
}

/** Each JSON Patch that gives one part of `from` the value that it has in `to`. */
function* editsBetween(from, to, path = '') {
  if (isDeepStrictEqual(from, to)) return;
  if (path)
    yield to === undefined
      ? { op: 'remove', path }
      : { op: from === undefined ? 'add' : 'replace', path, value: to };
  if (typeof from !== 'object' || typeof to !== 'object') return;
  for (const key of Object.keys({ ...from, ...to }))
    yield* editsBetween(from[key], to[key], `${path}/${key}`);
}

const isRefusal = (error) => isApiError(error, 422) || isApiError(error, 400);

/** Makes the first edit that the server accepts, counted from `choice`, and leaves a note that has to survive. */
async function editByHand(type, name, edits, choice) {
  const options = { fieldManager: EDITOR };
  await env.client.patch(type, name, { metadata: { annotations: { note: 'by hand' } } }, options);
  const start = choice % (edits.length || 1);
  for (const edit of [...edits.slice(start), ...edits.slice(0, start)]) {
    try {
      return await env.client.patch(type, name, [edit], options);
    } catch (error) {
      if (!isRefusal(error)) throw error;
    }
  }
}

/** The editor's additions are meant to stay. This has the server take them back, so that the rest can be compared. */
async function withoutAdditions(type, { metadata: { name, managedFields } }) {
  const asApplied = managedFields.map((entry) =>
    entry.manager === EDITOR ? { ...entry, operation: 'Apply' } : entry,
  );
  await env.client.patch(type, name, { metadata: { managedFields: asApplied } });
  const takeBack = () => env.client.apply(type, { metadata: { name } }, { fieldManager: EDITOR });
  return takeBack().catch(async (error) => {
    // With an addition that cannot be taken back, as a Job's parallelism, there is nothing to compare.
    fc.pre(!error.message.includes('field is immutable'));
    // The server makes null of an object whose last key an apply removes. So this refusal shows that every key in it
    // is the editor's, and a patch has to remove them instead.
    const [, emptied] = /([\w.]+): Invalid value: "null"/.exec(error.message) ?? [];
    if (!emptied) throw error;
    await env.client.patch(type, name, [
      { op: 'replace', path: `/${emptied.replaceAll('.', '/')}`, value: {} },
    ]);
    return takeBack();
  });
}

async function settled(name) {
  const app = await waitFor(
    () => env.client.get(App, name),
    (current) => {
      const ready = getCondition(current, 'Ready');
      const isFinal = ready?.status === 'True' || ready?.reason === 'ReconcileFailed';
      return isFinal && ready.observedGeneration === current.metadata.generation;
    },
    { interval: 5 },
  );
  const { status, message } = getCondition(app, 'Ready');
  expect(`${status}: ${message}`).toMatch(/^True/);
  return app;
}

const specFor = (state, step) => ({
  on: true,
  value: JSON.stringify({ ...state, metadata: { labels: { step } } }),
});

let trials = 0;

test.each(KINDS.map((kind) => [kind.type.kind, kind]))(
  'a %s ends as a new one would',
  async (_, { type, states, isReplaced, hasSecretInput, examples = [] }) => {
    const input = new KubernetesDependentResource(Secret, {
      name: 'input',
      desired: (app) => ({ stringData: { state: app.spec.value } }),
    });
    const dependent = new KubernetesDependentResource(type, {
      desired: (app) => JSON.parse(app.spec.value),
      onImmutableChange: isReplaced ? 'recreate' : 'report',
      rollOnChange: hasSecretInput ? [input] : undefined,
      // The edit is not repaired until B arrives, as if the operator had been down.
      onUpdateFilter: () => false,
    });
    const node = { dependent, reconcilePrecondition: (app) => app.spec.on };
    const workflow = { dependents: hasSecretInput ? [input, node] : [node] };
    await env.start(
      new Operator({ kubeConfig: env.kubeConfig, logLevel: 'silent' }).register(
        { reconcile() {} },
        { resource: App, namespaces: [env.namespace], workflow },
      ),
    );

    const trial = async ({ a, edited, choice, b, firstWrite }) => {
      const [name, freshName] = [`changed-${++trials}`, `fresh-${trials}`];
      await env.client.create(App, { metadata: { name: freshName }, spec: specFor(b, 'b') });
      await env.client.create(App, {
        metadata: { name },
        spec: firstWrite ? { on: false } : specFor(a, 'a'),
      });
      const { apiVersion, kind, metadata } = await settled(name);
      if (firstWrite) {
        const ownerReferences = [{ apiVersion, kind, name, uid: metadata.uid }];
        const object = { ...a, metadata: { name, ownerReferences, labels: { old: 'true' } } };
        await env.client[firstWrite](type, object, { fieldManager: 'predecessor' });
      }
      // The server would keep the value of a removed ipFamilyPolicy without an owner, just like a webhook's addition.
      const removesPolicy = a.spec?.ipFamilyPolicy && !edited.spec.ipFamilyPolicy;
      const edits = [...editsBetween(a, edited)].filter(
        ({ path }) => !removesPolicy || !['/spec', '/spec/ipFamilyPolicy'].includes(path),
      );
      await editByHand(type, name, edits, choice);
      const before = await env.client.get(type, name);
      await env.client.patch(App, name, { spec: specFor(b, 'b') });
      await Promise.all([settled(name), settled(freshName)]);

      let after = await env.client.get(type, name);
      if (after.metadata.uid === before.metadata.uid) {
        expect(after.metadata.annotations.note).toBe('by hand');
        // A custom resource's object or list has to be emptied by a write of its own.
        const hasEmptyPart =
          type.origin !== 'builtIn' &&
          [b.spec, b.spec.free, b.spec.parts].some((part) => part && Object.keys(part).length === 0);
        const rollouts = (after.metadata.generation ?? 0) - (before.metadata.generation ?? 0);
        expect(rollouts).toBeLessThanOrEqual(hasEmptyPart ? 2 : 1);
        // The server does not take these additions back without a trace, so that nothing is left to compare.
        const added = after.metadata.managedFields.find(({ manager }) => manager === EDITOR).fieldsV1[
          'f:spec'
        ];
        fc.pre(!['ipFamilyPolicy', 'egress', 'free'].some((key) => added?.[`f:${key}`] && !b.spec[key]));
        const { spec } = after;
        after = await withoutAdditions(type, after);
        // The server drops a list with its last item, and then a spec that held nothing else. The operator would put
        // both back, but it ignores edits here.
        fc.pre(!(spec?.parts?.length && b.spec.parts?.length === 0 && !after.spec));
      }
      const fresh = await env.client.get(type, freshName);
      expect(comparable(after, hasSecretInput)).toEqual(comparable(fresh, hasSecretInput));
      // The cluster has few addresses to give.
      await Promise.all([name, freshName].map((each) => env.client.delete(App, each)));
    };
    // Whether a predecessor has made A, and how. Its immutable fields would be kept, so those kinds have none.
    const firstWrite = fc.constantFrom(undefined, ...(isReplaced ? [] : [undefined, 'create', 'apply']));
    const histories = fc.record({ a: states, edited: states, choice: fc.nat(1000), b: states, firstWrite });
    await fc.assert(fc.asyncProperty(fc.noBias(histories), trial), {
      seed,
      numRuns: numRuns + examples.length,
      examples: examples.map((history) => [history]),
      endOnFailure: true,
    });
  },
  60_000 + numRuns * 5000,
);

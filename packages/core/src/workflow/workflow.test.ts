import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { INTERNALS } from '../api/run-internals.ts';
import { createWorkflow } from './workflow.ts';

const primary = { metadata: { name: 'primary' } };
const newContext = () => ({
  [INTERNALS]: {
    runState: { results: new Map() },
    observe: (_name, _phase, work) => work(),
    setActive: async () => {},
  },
});

/** A step or a condition says yes or no, or throws. `undefined` means that the node has none. */
const answer = fc.constantFrom('yes', 'yes', 'yes', 'yes', 'yes', 'no', 'throws');
const optionalAnswer = fc.option(answer, { nil: undefined, freq: 2 });
const graphs = fc
  .array(
    fc.record({
      edges: fc.array(fc.nat(), { maxLength: 3 }),
      rank: fc.nat(),
      activationCondition: optionalAnswer,
      reconcilePrecondition: optionalAnswer,
      reconcile: answer,
      readyPostcondition: optionalAnswer,
      delete: optionalAnswer,
      deletePostcondition: optionalAnswer,
    }),
    { minLength: 1, maxLength: 9 },
  )
  .map((nodes) =>
    nodes.map((node, id) => ({ ...node, id, parents: id === 0 ? [] : node.edges.map((edge) => edge % id) })),
  );

/** The rules, stated without any concurrency: each node's calls in order, and its state. */
function model(nodes, phase) {
  const expected = nodes.map(() => ({ calls: [], state: 'blocked' }));
  /** Takes the steps until one does not say yes, and tells how that one ended. */
  const take = ({ id, ...answers }, steps) => {
    for (const step of steps.filter((name) => answers[name])) {
      if (!expected[id].calls.includes(step)) expected[id].calls.push(step);
      if (answers[step] === 'throws') return 'failed';
      if (answers[step] === 'no')
        return { activationCondition: 'inactive', reconcilePrecondition: 'unwanted' }[step] ?? 'waiting';
    }
    return undefined;
  };

  const doomed = new Set(phase === 'cleanup' ? nodes.keys() : []);
  for (const node of phase === 'cleanup' ? [] : nodes) {
    if (node.parents.some((parent) => doomed.has(parent))) {
      doomed.add(node.id);
    } else if (node.parents.every((parent) => expected[parent].state === 'ready')) {
      const end = take(node, [
        'activationCondition',
        'reconcilePrecondition',
        'reconcile',
        'readyPostcondition',
      ]);
      if (end === 'inactive' || end === 'unwanted') doomed.add(node.id);
      if (end !== 'unwanted') expected[node.id].state = end ?? 'ready';
    }
  }
  for (const node of nodes.filter(({ id }) => doomed.has(id)).toReversed()) {
    const isFree = descendantsOf(nodes, node.id).every((id) =>
      ['absent', 'inactive'].includes(expected[id].state),
    );
    if (isFree)
      expected[node.id].state =
        take(node, ['activationCondition', 'delete', 'deletePostcondition']) ?? 'absent';
  }
  return expected;
}

function descendantsOf(nodes, id) {
  return nodes
    .filter(({ parents }) => parents.includes(id))
    .flatMap((child) => [child.id, ...descendantsOf(nodes, child.id)]);
}

/** A workflow, declared in any order, whose steps end when the scheduler lets them. */
function build(nodes, scheduler) {
  const log = [];
  const step = (node, name, toResult) =>
    node[name] &&
    (async () => {
      log.push({ id: node.id, name, moment: 'start' });
      await scheduler.schedule(Promise.resolve());
      log.push({ id: node.id, name, moment: 'end' });
      if (node[name] === 'throws') throw new Error(name);
      return toResult(node[name] === 'yes');
    });
  const outcome = (operation) => (isDone) => ({ operation, waitingFor: isDone ? undefined : 'later' });
  const dependents = nodes.map((node) => ({
    name: String(node.id),
    reconcile: step(node, 'reconcile', outcome('created')),
    delete: step(node, 'delete', outcome('deleted')),
  }));
  const entries = nodes
    .toSorted((a, b) => a.rank - b.rank)
    .map((node) => ({
      dependent: dependents[node.id],
      dependsOn: node.parents.map((parent) => dependents[parent]),
      activationCondition: step(node, 'activationCondition', Boolean),
      reconcilePrecondition: step(node, 'reconcilePrecondition', (met) => ({ met })),
      readyPostcondition: step(node, 'readyPostcondition', Boolean),
      deletePostcondition: step(node, 'deletePostcondition', (met) => ({ met })),
    }));
  return { log, workflow: createWorkflow({ dependents: entries, handleExceptionsInReconciler: true }) };
}

test.each(['reconcile', 'cleanup'])(
  '%s follows the rules on any graph, in any interleaving',
  async (phase) => {
    const states = new Set();
    const property = async (nodes, scheduler) => {
      const { log, workflow } = build(nodes, scheduler);
      const result = await scheduler.waitFor(workflow[phase](primary, newContext()));
      const expected = model(nodes, phase);

      const actual = nodes.map(({ id }) => ({
        calls: log.filter((entry) => entry.id === id && entry.moment === 'start').map(({ name }) => name),
        state: result.dependents.find(({ name }) => name === String(id)).state,
      }));
      expect(actual).toEqual(expected);
      const idsIn = (...wanted) =>
        nodes.map(({ id }) => String(id)).filter((id) => wanted.includes(expected[id].state));
      expect(new Set(result.error?.byDependent.keys())).toEqual(new Set(idsIn('failed')));
      expect(result.isComplete).toBe(idsIn('failed', 'waiting', 'blocked').length === 0);

      const first = (id, names) => log.findIndex((entry) => entry.id === id && names.includes(entry.name));
      const last = (id) => log.findLastIndex((entry) => entry.id === id);
      const tooEarly = nodes.filter(({ id, parents }) => {
        const up = first(id, ['reconcilePrecondition', 'reconcile']);
        const down = first(id, ['delete', 'deletePostcondition']);
        return (
          (up >= 0 && parents.some((parent) => last(parent) > up)) ||
          (down >= 0 && descendantsOf(nodes, id).some((below) => last(below) > down))
        );
      });
      expect(tooEarly).toEqual([]);
      for (const { state } of expected) states.add(state);
    };
    await fc.assert(fc.asyncProperty(graphs, fc.scheduler(), property), { seed: 3, numRuns: 400 });
    expect(states.size).toBe(phase === 'cleanup' ? 5 : 6);
  },
);

const idle = (name, methods = {}) => ({ name, reconcile: () => ({ operation: 'unchanged' }), ...methods });

test('a slow branch holds up no other', async () => {
  let release;
  const released = new Promise((resolve) => (release = () => resolve({ operation: 'created' })));
  const [slow, quick] = [idle('slow', { reconcile: () => released }), idle('quick')];
  const releasing = idle('releasing', { reconcile: () => (release(), released) });
  const workflow = createWorkflow({
    dependents: [slow, quick, { dependent: releasing, dependsOn: [quick] }],
  });
  expect((await workflow.reconcile(primary, newContext())).isComplete).toBe(true);
});

test("cleanup prefers a dependent's cleanup to its delete, and asks the postcondition about what is left", async () => {
  const dependent = idle('a', {
    delete: () => Promise.reject(new Error('deleted')),
    cleanup: () => ({ operation: 'unchanged', resource: 'left' }),
  });
  const deletePostcondition = (actual) => ({ met: false, message: `it is ${actual}`, detail: 1 });
  const result = await createWorkflow({ dependents: [{ dependent, deletePostcondition }] }).cleanup(
    primary,
    newContext(),
  );
  expect(result.dependents).toMatchObject([
    { state: 'waiting', message: 'it is left', conditions: { deletePostcondition: { detail: 1 } } },
  ]);
});

test('a malformed answer is an error, and deletes nothing', async () => {
  const dependent = idle('a', { delete: () => Promise.reject(new Error('deleted')) });
  const workflow = createWorkflow({
    dependents: [{ dependent, reconcilePrecondition: () => ({ ok: true }) }],
  });
  await expect(workflow.reconcile(primary, newContext())).rejects.toThrow(
    'a: reconcilePrecondition must return true, false or { met }.',
  );
});

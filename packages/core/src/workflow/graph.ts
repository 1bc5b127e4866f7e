import * as z from 'zod';
import type { DependentResource } from '../api/dependent.ts';
import { callback } from '../api/option-schemas.ts';
import type { ConditionDetails, WorkflowNode } from '../api/workflow.ts';
import { ConfigurationError } from '../util/errors.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { parseOptions } from '../util/parse-options.ts';
import { isReady } from './readiness.ts';

/** A node with its edges, which are positions in the graph's list. */
export interface GraphNode<P extends KubernetesObject> {
  readonly index: number;
  readonly dependent: DependentResource<unknown, P>;
  readonly conditions: Omit<WorkflowNode<unknown, P>, 'dependent' | 'dependsOn'>;
  readonly parents: readonly number[];
  readonly children: number[];
  /** Its parents, and the dependents whose content it reads. */
  readonly after: readonly number[];
  /** Its kind may be installed by something that it depends on, so its objects are watched only once it is reached. */
  awaitsKind: boolean;
  /** It, or one of its ancestors, has a `reconcilePrecondition`. */
  hasPrecondition: boolean;
}

/** A workflow's nodes as declared, and an order in which each comes after all that it waits for. */
export interface Graph<P extends KubernetesObject> {
  readonly nodes: readonly GraphNode<P>[];
  readonly order: readonly GraphNode<P>[];
}

const dependentSchema = z.custom<DependentResource>(
  (value) =>
    typeof (value as DependentResource | undefined)?.reconcile === 'function' &&
    typeof (value as DependentResource).name === 'string',
  'must be a dependent: an object with a name and a reconcile method, such as a KubernetesDependentResource',
);

const nodeSchema = z.strictObject({
  dependent: dependentSchema,
  dependsOn: z.array(dependentSchema).optional(),
  activationCondition: callback.optional(),
  reconcilePrecondition: callback.optional(),
  readyPostcondition: callback.optional(),
  deletePostcondition: callback.optional(),
});

/** Checks a workflow's entries and links them. Throws on duplicates, unknown references and cycles. */
export function buildGraph<P extends KubernetesObject>(entries: readonly unknown[]): Graph<P> {
  const declared = entries.map((entry, index) => {
    const node =
      typeof entry === 'object' && entry !== null && !('reconcile' in entry) ? entry : { dependent: entry };
    parseOptions(nodeSchema, node, `Workflow entry ${index + 1}`);
    return node as WorkflowNode<unknown, P>;
  });
  const names = new Set<string>();
  for (const { dependent } of declared) {
    if (names.has(dependent.name)) {
      throw new ConfigurationError(
        `The workflow has two dependents named "${dependent.name}". List each once, and give each its own "name".`,
      );
    }
    names.add(dependent.name);
  }
  const indexes = new Map<object, number>(declared.map(({ dependent }, index) => [dependent, index]));
  const nodes = declared.map((node, index): GraphNode<P> => {
    const parents = [...new Set(node.dependsOn)].map((parent) => {
      const found = indexes.get(parent);
      if (found !== undefined) return found;
      throw new ConfigurationError(
        `"${node.dependent.name}" -> "${parent.name}": dependsOn names a dependent that is not in the workflow. Add it to "dependents".`,
      );
    });
    const read = node.dependent.reads?.flatMap((other) => indexes.get(other) ?? []) ?? [];
    return {
      index,
      dependent: node.dependent,
      conditions: { ...node, readyPostcondition: node.readyPostcondition ?? readinessOf(node, declared) },
      awaitsKind: false,
      hasPrecondition: node.reconcilePrecondition !== undefined,
      parents,
      children: [],
      after: [...new Set([...parents, ...read])],
    };
  });
  for (const { index, parents } of nodes) for (const parent of parents) nodes[parent]?.children.push(index);
  const order = sort(nodes);
  const followers = new Set<number>();
  for (const node of order) {
    const { index, dependent, children } = node;
    node.hasPrecondition ||= node.parents.some((parent) => nodes[parent]?.hasPrecondition);
    node.awaitsKind = followers.has(index) && (dependent.resourceType?.origin ?? 'builtIn') !== 'builtIn';
    if (followers.has(index) || dependent.installsKinds || isDefinition(dependent))
      for (const child of children) followers.add(child);
  }
  return { nodes, order };
}

/** The ready postcondition of a node that is given none. */
function readinessOf<P extends KubernetesObject>(
  { dependent }: WorkflowNode<unknown, P>,
  all: readonly WorkflowNode<unknown, P>[],
): ((actual: unknown) => ConditionDetails) | undefined {
  // Nothing can use a CRD before it is established.
  const isAwaited = isDefinition(dependent) && all.some(({ dependsOn }) => dependsOn?.includes(dependent));
  return isAwaited
    ? (isReady as (actual: unknown) => ConditionDetails)
    : dependent.readiness?.bind(dependent);
}

function isDefinition({ resourceType }: Pick<DependentResource, 'resourceType'>): boolean {
  return resourceType?.kind === 'CustomResourceDefinition';
}

function sort<P extends KubernetesObject>(nodes: readonly GraphNode<P>[]): GraphNode<P>[] {
  const sorted = new Set<GraphNode<P>>();
  const trail = new Set<GraphNode<P>>();
  const visit = (node: GraphNode<P>): void => {
    if (sorted.has(node)) return;
    if (trail.has(node)) {
      const cycle = [...[...trail].slice([...trail].indexOf(node)), node].map(
        ({ dependent }) => `"${dependent.name}"`,
      );
      throw new ConfigurationError(
        `The workflow has a cycle: ${cycle.join(' -> ')}. Remove one of these dependencies.`,
      );
    }
    trail.add(node);
    for (const index of node.after) visit(nodes[index] as GraphNode<P>);
    trail.delete(node);
    sorted.add(node);
  };
  nodes.forEach(visit);
  return [...sorted];
}

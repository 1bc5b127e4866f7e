import * as z from 'zod';
import type { Context } from '../api/context.ts';
import type { DeleteResult, DependentResource, ReconcileResult, WorkflowStep } from '../api/dependent.ts';
import type { EventSource, EventSourceContext, SourceOwner } from '../api/event-source.ts';
import { callback, namespacesSchema, positiveDuration } from '../api/option-schemas.ts';
import type { Namespaces } from '../api/options.ts';
import type { MaybePromise } from '../api/reconciler.ts';
import { internalsOf } from '../api/run-internals.ts';
import type { WorkflowOptions } from '../api/workflow.ts';
import type { RunContext } from '../controller/run/run-context.ts';
import {
  ExternalBulkDependentResource,
  ExternalDependentResource,
} from '../dependent/external/external-dependent.ts';
import { wasDeletedWithOrphaning } from '../dependent/kubernetes/orphaning.ts';
import { dependentName } from '../dependent/kubernetes/options.ts';
import { ReferencedDependentResource } from '../dependent/references/referenced-dependent.ts';
import type { ReferencedSource } from '../dependent/references/referenced-source.ts';
import { ReferrersDependentResource } from '../dependent/references/referrers-dependent.ts';
import { Secret } from '../resource/kinds.ts';
import { MEMBER_NAME } from '../resource/members-annotation.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { resolveReferences, type Reference } from '../source/mappers.ts';
import type { Duration } from '../util/duration.ts';
import { ConfigurationError, TerminalError } from '../util/errors.ts';
import { parseOptions } from '../util/parse-options.ts';
import { LinkedWorkflow } from '../workflow/workflow.ts';
import { allowedHostsSchema } from './allowed-hosts.ts';
import { FleetRun, type MemberOutcome } from './fleet-run.ts';
import { createSecretSource, FleetSource, type FleetSettings } from './fleet-source.ts';
import { memberNameOf } from './member-record.ts';
import { describeUnready, type MemberResult } from './member-result.ts';

/** Options of a {@link FleetDependentResource}. */
export interface FleetDependentOptions<
  P extends KubernetesObject,
  Rs extends readonly unknown[] = readonly unknown[],
> {
  /** Unique within the controller. It is recorded on primaries and objects. `'members'` by default. */
  name?: string;
  /** The clusters that the primary chooses, each as the Secret that holds its kubeconfig. Called on each run. */
  members: (primary: P, context: Context<P>) => MaybePromise<readonly Reference[]>;
  /** The workflow that runs in each member. Its dependents find the member in `context.member`. */
  dependents: WorkflowOptions<P, Rs>['dependents'];
  /** Where the Secrets may be. By default a namespaced primary can use only those in its own namespace. */
  namespaces?: Namespaces;
  /**
   * The only servers and proxies that a kubeconfig may name: host names, `*.<domain>`, addresses and ranges such as
   * `10.0.0.0/8`. By default it may name no proxy, and any server but a link-local, metadata or loopback address.
   */
  allowedHosts?: readonly string[];
  /** How long a member may take to answer a request. 15 s by default. */
  timeout?: Duration;
  /** How much of one member's objects and answers the operator holds at a time. 64 MiB by default. */
  maxBytes?: number;
}

const optionsSchema = z.strictObject({
  name: dependentName.refine((name) => !name.includes(':'), 'must have no ":"').default('members'),
  members: callback,
  dependents: z.array(z.unknown()),
  namespaces: namespacesSchema.optional(),
  allowedHosts: allowedHostsSchema.optional(),
  timeout: positiveDuration.default(15_000),
  maxBytes: z
    .int()
    .positive()
    .default(64 * 2 ** 20),
});

/**
 * Runs dependents in other clusters: in each member that the primary chooses, by a kubeconfig in a Secret. It removes
 * them from a member that is no longer chosen, and from all when the primary is deleted.
 *
 * @example
 * ```ts
 * import { FleetDependentResource, KubernetesDependentResource } from '@steersman/core';
 * import { ConfigMap } from '@steersman/core/kinds';
 *
 * const copy = new KubernetesDependentResource(ConfigMap, {
 *   desired: ({ data }: ConfigMap, { member }) => ({ data: { ...data, cluster: member?.name } }),
 * });
 * const fleet = new FleetDependentResource({
 *   members: ({ metadata }: ConfigMap) => metadata.annotations?.['example.com/clusters']?.split(',') ?? [],
 *   dependents: [copy],
 * });
 * ```
 */
export class FleetDependentResource<
  P extends KubernetesObject,
  const Rs extends readonly unknown[] = readonly unknown[],
> implements DependentResource<MemberResult[], P> {
  readonly name: string;
  readonly reads: readonly object[];
  /** @internal */
  readonly uses: readonly [Required<SourceOwner<P, ReferencedSource<Secret, P>>>];
  /** @internal */
  readonly settings: FleetSettings<P>;
  /** @internal */
  readonly honoursOrphaning = true;
  readonly #members: FleetDependentOptions<P>['members'];

  constructor(options: FleetDependentOptions<P, Rs>) {
    const { name, timeout, maxBytes, allowedHosts } = parseOptions(
      optionsSchema,
      options,
      'FleetDependentResource',
    );
    const workflow = new LinkedWorkflow({ dependents: options.dependents } as WorkflowOptions<P>, true);
    const dependents = workflow.graph.nodes.map(({ dependent }) => dependent);
    const local = dependents.find(isLocalOnly);
    if (local) {
      throw new ConfigurationError(
        `"${local.name}" works only in the operator's own cluster, so it cannot be among the dependents of the fleet ` +
          `"${name}". Put it in the controller's workflow, and let the fleet depend on it.`,
      );
    }
    // Discovery corrects a guess for the whole process, so one tenant's member would decide for all others.
    const guessed = dependents.find(({ resourceType }) => resourceType?.guessed);
    if (guessed) {
      throw new ConfigurationError(
        `The kind of "${guessed.name}" needs its "plural" and "scope", because the fleet "${name}" does not take them from a member.`,
      );
    }
    const secretsName = `${name}:kubeconfigs`;
    this.name = name;
    this.settings = {
      name,
      workflow,
      namespaces: options.namespaces,
      timeout,
      maxBytes,
      allowedHosts,
      secretsName,
    };
    this.reads = dependents.flatMap(({ reads = [] }) => reads);
    this.uses = [
      { name: secretsName, createEventSource: (context) => createSecretSource(this.settings, context) },
    ];
    this.#members = options.members;
  }

  createEventSource(context: EventSourceContext<P>): EventSource<P> {
    return new FleetSource(this.settings, context);
  }

  /** Its resource lists the chosen members, and then those that still hold objects, each by name. */
  async reconcile(
    primary: P,
    context: Context<P>,
    step?: WorkflowStep,
  ): Promise<ReconcileResult<MemberResult[]>> {
    const run = await this.#runFor(context, await this.#chosenBy(primary, context));
    const outcomes = await run.reconcile(step?.isManaged ?? false);
    const { operations, ...result } = summarize(outcomes, context);
    if (result.error && !step) throw result.error;
    const isNew = operations.has('created') && operations.size === 1;
    return { ...result, operation: isNew ? 'created' : operations.size > 0 ? 'updated' : 'unchanged' };
  }

  /** Leaves every member. What holds data stays there until the primary is deleted. */
  async delete(_primary: P, context: Context<P>): Promise<DeleteResult<MemberResult[]>> {
    return toDeleteResult(await (await this.#runFor(context, [])).reconcile(true), context);
  }

  /** Cleans up each member that can be reached, and waits for the others. */
  async cleanup(primary: P, context: Context<P>): Promise<DeleteResult<MemberResult[]>> {
    const { nodes } = this.settings.workflow.graph;
    // A fleet without dependents is there to prune those of an earlier release.
    const deletesNothing =
      nodes.length > 0 &&
      nodes.every(
        ({ dependent }) => dependent.retains?.(primary) ?? (!dependent.delete && !dependent.cleanup),
      );
    if (deletesNothing || (await wasDeletedWithOrphaning(primary, context)))
      return { operation: 'unchanged', isOrphaned: true };
    return toDeleteResult(await (await this.#runFor(context, [])).cleanup(), context);
  }

  /** @internal */
  async cleanupInactive(primary: P, context: Context<P>): Promise<DeleteResult<MemberResult[]> | undefined> {
    return (await wasDeletedWithOrphaning(primary, context)) ? undefined : this.delete(primary, context);
  }

  async #runFor(context: Context<P>, chosen: readonly string[]): Promise<FleetRun<P>> {
    const fleet = (await context.eventSources.of(this)) as FleetSource<P>;
    return new FleetRun(fleet, await context.eventSources.of(this.uses[0]), context as RunContext<P>, chosen);
  }

  /** Taking a malformed answer for "no member" would delete everything. */
  async #chosenBy(primary: P, context: Context<P>): Promise<string[]> {
    const references = await this.#members(primary, context);
    if (!Array.isArray(references))
      throw new TerminalError('members() must return a list of Secrets or their names, even if it is empty.');
    return (references as readonly Reference[]).map((reference, index) => {
      const [resolved] = resolveReferences(reference, Secret, primary.metadata.namespace);
      if (resolved && MEMBER_NAME.test(resolved.key)) return memberNameOf(resolved.key, primary);
      // The value is not shown, since it may be a kubeconfig that was given in place of its Secret's name.
      throw new TerminalError(`Member ${index + 1} is not the name of a Secret, so nothing was changed.`);
    });
  }
}

/** These keep their state, or their finalizers, beside the primary. */
function isLocalOnly(dependent: object): boolean {
  return [
    ExternalDependentResource,
    ExternalBulkDependentResource,
    ReferencedDependentResource,
    ReferrersDependentResource,
    FleetDependentResource,
  ].some((type) => dependent instanceof type);
}

function toDeleteResult<P extends KubernetesObject>(
  outcomes: readonly MemberOutcome[],
  context: Context<P>,
): DeleteResult<MemberResult[]> {
  const { operations, error, resource, waitingFor } = summarize(outcomes, context);
  if (error) throw error;
  return { operation: operations.size > 0 ? 'deleted' : 'unchanged', resource, waitingFor };
}

/** Makes one result of those of all members, and gives `explain` the details. */
function summarize<P extends KubernetesObject>(outcomes: readonly MemberOutcome[], context: Context<P>) {
  const operations = new Set<string>();
  const details = (internalsOf(context).runState.inMembers ??= []);
  for (const { name: member, dependents } of outcomes) {
    for (const { name, state, operation, message, changedFields } of dependents) {
      details.push({ name: `${member}/${name}`, state, operation, message, changedFields });
      if (operation !== 'unchanged') operations.add(operation);
    }
  }
  const members = outcomes.filter(({ isLeft }) => !isLeft);
  const errors = members.flatMap(({ error }) => error ?? []);
  const waitingFor = describeUnready(members);
  const planNotes = members.flatMap(({ name, state, dependents }) =>
    state === 'unreachable'
      ? `is not planned in "${name}", which cannot be reached`
      : dependents.flatMap(({ name: dependent, planNote }) =>
          planNote ? `has "${name}/${dependent}", which ${planNote}` : [],
        ),
  );
  return {
    operations,
    waitingFor,
    failed: members.some(({ dependents }) => dependents.some(({ isStalled }) => isStalled)),
    planNote: planNotes.join('; ') || undefined,
    error: errors.length > 0 ? new AggregateError(errors, waitingFor) : undefined,
    resource: members.map(({ name, isChosen, state, message, resultOf }): MemberResult => ({
      name,
      isChosen,
      state,
      message,
      resultOf,
    })),
  };
}

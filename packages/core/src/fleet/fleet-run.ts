/**
 * One run of a fleet for one primary.
 *
 * 1. Each chosen member is recorded on the primary, which keeps its Secret from being deleted.
 * 2. In each of them, side by side, the fleet's workflow runs as it would in the operator's own cluster.
 * 3. In each recorded member that is no longer chosen, the dependents are deleted, as if something that they depend on
 *    were no longer wanted. In a cleanup, they are cleaned up in every recorded member.
 * 4. A member in which the primary has nothing left is taken off the record, and released.
 */
import { warnOnPrimary } from '../api/context.ts';
import type { DependentResource } from '../api/dependent.ts';
import { INTERNALS } from '../api/run-internals.ts';
import type { DependentResult, WorkflowResult } from '../api/workflow.ts';
import type { ClusterContext, RunContext } from '../controller/run/run-context.ts';
import { readyReasonOf } from '../controller/status/managed-status.ts';
import { OwnershipError } from '../dependent/kubernetes/owner.ts';
import type { ReferencedSource } from '../dependent/references/referenced-source.ts';
import type { Secret } from '../resource/kinds.ts';
import { abandonedMembers, UNTOUCHED } from '../resource/members-annotation.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { ABANDON_MEMBERS_ANNOTATION, MEMBER_MARK_PREFIX } from '../resource/stored-names.ts';
import { finishesWithin } from '../util/clock.ts';
import { toError } from '../util/errors.ts';
import { buildGraph, type Graph } from '../workflow/graph.ts';
import { WorkflowRun } from '../workflow/workflow-run.ts';
import type { FleetSource } from './fleet-source.ts';
import { contextIn } from './member-context.ts';
import { mayUse } from './member-proof.ts';
import { MemberRecord, memberNameOf, secretKeyOf } from './member-record.ts';
import type { MemberResult } from './member-result.ts';
import type { MemberSources } from './member-sources.ts';
import { tendMember } from './member-upkeep.ts';
import { MemberUnreachable, type Member } from './member.ts';

/** After waiting this many milliseconds for its members, a run lets another have its worker. */
const PATIENCE = 500;
/** How often a run starts over in a member whose kubeconfig changes under it. */
const MAX_ATTEMPTS = 3;
/** It is the same whether or not the Secret exists, since whoever has forged the record must not learn that. */
const UNPROVEN =
  'Its Secret is missing, or does not confirm that members() has ever chosen it. Choose it once more.';

/** A member's result, with what only the fleet needs. */
export interface MemberOutcome extends MemberResult {
  readonly dependents: readonly DependentResult[];
  readonly error: Error | undefined;
  /** The primary has nothing left there, or has given it up. */
  readonly isLeft: boolean;
  /** Something that an earlier release has written there has not been pruned. */
  readonly hasLeftovers?: boolean;
}

type Work<P extends KubernetesObject> = (
  context: ClusterContext<P>,
  sources: MemberSources<P>,
) => Promise<Partial<MemberOutcome>>;

/** Carries out the steps above. */
export class FleetRun<P extends KubernetesObject> {
  readonly #fleet: FleetSource<P>;
  readonly #secrets: ReferencedSource<Secret, P>;
  readonly #context: RunContext<P>;
  readonly #primary: P;
  /** Absent in a unit run, where the given objects stand for every member. */
  readonly #record: MemberRecord<P> | undefined;
  /** The recorded digest of each member in which the primary may have objects, by name. */
  readonly #known = new Map<string, string>();
  /** The same for the recorded members that may have been forged. Their Secrets are not used. */
  readonly #unproven = new Map<string, string>();
  readonly #chosen: ReadonlySet<string>;
  /** The objects that the chosen members hold for the primary, by UID. */
  readonly #inChosen = new Map<string, { readonly mark: string | undefined; readonly isSettled: boolean }>();
  readonly #reached: { readonly sources: MemberSources<P>; readonly isSettled: boolean }[] = [];

  constructor(
    fleet: FleetSource<P>,
    secrets: ReferencedSource<Secret, P>,
    context: RunContext<P>,
    chosen: readonly string[],
  ) {
    this.#fleet = fleet;
    this.#secrets = secrets;
    this.#context = context;
    this.#primary = context.getPrimaryResource();
    this.#chosen = new Set(chosen);
    this.#record = fleet.host.runtime.members && new MemberRecord(context, fleet, secrets);
    for (const name of chosen) this.#known.set(name, UNTOUCHED);
    for (const [key, value] of fleet.usedBy(context.run.key))
      this.#known.set(memberNameOf(key, this.#primary), value);
  }

  get #names(): string[] {
    return [...this.#known.keys(), ...this.#unproven.keys()].toSorted();
  }

  /** Places the dependents in the chosen members, and removes them from all others. */
  reconcile(isManaged: boolean): Promise<MemberOutcome[]> {
    return this.#withoutStarvingOthers(async () => {
      const names = this.#names;
      const { graph } = this.#fleet.workflow;
      const chosen = names.filter((name) => this.#chosen.has(name));
      const placed = await Promise.all(chosen.map((name) => this.#place(name, graph, isManaged)));
      if (chosen.length === names.length) return placed;
      // The chosen members come first, because one of them may be a leaving member under a new name.
      this.#indexChosenMembers();
      const unwanted = unwantedGraphOf(graph);
      const leaving = names.filter((name) => !this.#chosen.has(name));
      const withdraw: Work<P> = (context, sources) => this.#withdraw(context, sources, unwanted);
      return [...placed, ...(await Promise.all(leaving.map((name) => this.#leave(name, withdraw))))];
    });
  }

  /** Cleans up every member that can be reached. */
  cleanup(): Promise<MemberOutcome[]> {
    const cleanUp: Work<P> = async (context, sources) => {
      const { graph } = this.#fleet.workflow;
      const result = await new WorkflowRun(graph, this.#primary, context, true).cleanup();
      return { ...(await this.#conclude(context, sources, result)), isLeft: result.isComplete };
    };
    return this.#withoutStarvingOthers(() =>
      Promise.all(this.#names.map((name) => this.#leave(name, cleanUp))),
    );
  }

  /** A member that hangs would otherwise take one worker after another, until its timeout has shown it to be down. */
  async #withoutStarvingOthers<T>(start: () => Promise<T>): Promise<T> {
    const { run, clock } = this.#context;
    const { runtime } = this.#fleet.host;
    try {
      await this.#syncRecord();
      const waits = [...this.#known.keys()].map((name) => this.#acquire(name).longestWait);
      const work = start();
      const isSlow = waits.some((wait) => wait > PATIENCE) || !(await finishesWithin(clock, PATIENCE, work));
      if (isSlow) await runtime.lendWorker(run, work);
      return await work;
    } finally {
      // The primary may have gone before this run began to use its members.
      if (run.isObsolete && !run.deletion && !runtime.primaries.get(run.key)) this.#fleet.releaseAll(run.key);
    }
  }

  /** Takes in what the primary has recorded, and records what is missing there. */
  async #syncRecord(): Promise<void> {
    const record = this.#record;
    if (!record) return;
    for (const [name, { digest }] of record.members) {
      const known = this.#known.get(name);
      if (known === undefined && !(await record.isProven(name))) this.#unproven.set(name, digest);
      else this.#known.set(name, digest || (known ?? UNTOUCHED));
    }
    if (this.#context.run.deletion) return;
    const writes = [...this.#known].flatMap(([name, value]) => record.set(name, value) ?? []);
    if (writes.length === 0) return;
    await Promise.all(writes);
    this.#secrets.noteReferences(this.#primary);
  }

  #acquire(name: string): Member<P> {
    const recorded = this.#known.get(name) ?? UNTOUCHED;
    return this.#fleet.acquire(this.#context.run.key, secretKeyOf(name, this.#primary), recorded);
  }

  async #setRecorded(name: string, value: string): Promise<void> {
    if (this.#known.get(name) === value) return;
    await this.#record?.set(name, value);
    this.#known.set(name, value);
    this.#acquire(name);
  }

  #place(name: string, graph: Graph<P>, isManaged: boolean): Promise<MemberOutcome> {
    const { digest } = this.#fleet;
    return this.#visit(name, async (context, sources) => {
      if (this.#known.get(name) === UNTOUCHED) await this.#setRecorded(name, digest);
      const result = await new WorkflowRun(graph, this.#primary, context, isManaged).reconcile();
      this.#reached.push({ sources, isSettled: result.isComplete });
      const outcome = await this.#conclude(context, sources, result);
      if (result.isComplete && !sources.isClosed && !outcome.hasLeftovers)
        await this.#setRecorded(name, digest);
      return outcome;
    });
  }

  async #leave(name: string, work: Work<P>): Promise<MemberOutcome> {
    const isUntouched = (this.#known.get(name) ?? this.#unproven.get(name)) === UNTOUCHED;
    const outcome = isUntouched ? outcomeOf(name, false, { isLeft: true }) : await this.#visit(name, work);
    if (!outcome.isLeft) {
      if (outcome.state === 'waiting' || !abandonedMembers(this.#primary).has(name))
        return withWayOut(outcome);
      const message = `The member "${name}" is abandoned. Whatever the ${this.#primary.kind} has there stays.`;
      warnOnPrimary(this.#context, 'MemberAbandoned', message);
    }
    try {
      await this.#record?.remove(name);
    } catch (error) {
      return { ...outcome, ...failure(error), isLeft: false };
    }
    this.#fleet.release(this.#context.run.key, secretKeyOf(name, this.#primary));
    return { ...outcome, state: 'ready', message: undefined, error: undefined, isLeft: true };
  }

  async #withdraw(
    context: ClusterContext<P>,
    sources: MemberSources<P>,
    graph: Graph<P>,
  ): ReturnType<Work<P>> {
    const objectsOf = () =>
      sources.objectSources.flatMap((source) =>
        source.objectsOf(this.#primary).map((entry) => ({ source, entry })),
      );
    // If a chosen member sees the very same object, it is the same cluster, and may be about to take the object over.
    const isHandedOver = objectsOf().some(({ source, entry }) => {
      const twin = this.#inChosen.get(entry.uid);
      return twin !== undefined && (twin.mark !== source.name || !twin.isSettled);
    });
    if (isHandedOver)
      return { state: 'waiting', message: 'a chosen member in the same cluster is taking its objects over' };

    const result = await new WorkflowRun(graph, this.#primary, context, true).reconcile();
    const outcome = await this.#conclude(context, sources, result);
    // What holds data stays until the primary is deleted, so the record has to lead back to it.
    const keepsData = sources.objectSources.some(
      (source) =>
        source.options.deletionPolicy !== 'Retain' &&
        (source.objectsOf(this.#primary).some(({ extracted }) => extracted.deletion !== 'gone') ||
          // These include what the primary only shares with others.
          source.getSecondaryResources(this.#primary).length > 0),
    );
    return { ...outcome, isLeft: result.isComplete && !keepsData && !outcome.hasLeftovers };
  }

  #indexChosenMembers(): void {
    for (const { sources, isSettled } of this.#reached)
      for (const source of sources.objectSources)
        for (const { uid, extracted } of source.markedFor(this.#context.run.key))
          this.#inChosen.set(uid, { mark: extracted.dependent, isSettled });
  }

  /** Follows a workflow's run in a member with the upkeep there, and makes an outcome of both. */
  async #conclude(
    context: ClusterContext<P>,
    sources: MemberSources<P>,
    result: WorkflowResult,
  ): ReturnType<Work<P>> {
    const { workflow, member: { name: member = '' } = {} } = context;
    const dependents = result.dependents.filter(({ name }) => name !== LEFT.name);
    const outcome = { dependents, resultOf: workflow.resultOf.bind(workflow) };
    if (result.error) return { ...outcome, ...failure(result.error) };
    workflow.result = result;
    const digest = this.#known.get(member) ?? UNTOUCHED;
    const hasLeftovers =
      this.#record && !sources.isClosed ? await tendMember(context, sources, this.#fleet, digest) : false;
    for (const leftover of context[INTERNALS].runState.leftovers ?? []) {
      const dependent = `${member}/${leftover.dependent.split(':').at(-1)}`;
      (this.#context[INTERNALS].runState.leftovers ??= []).push({ ...leftover, member, dependent });
    }
    return result.isComplete
      ? { ...outcome, hasLeftovers }
      : { ...outcome, state: 'waiting', message: readyReasonOf(dependents).message };
  }

  /** Connects to a member and does the work there. It never rejects, so one member cannot hold up the others. */
  async #visit(name: string, work: Work<P>): Promise<MemberOutcome> {
    const outcome = (parts: Partial<MemberOutcome>) => outcomeOf(name, this.#chosen.has(name), parts);
    try {
      const member = await this.#connect(name);
      for (let attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
        const sources = await member.open();
        const assertMayTakeOver = (mark: string, subject: string) => this.#checkTakeover(name, mark, subject);
        const context = contextIn(this.#context, this.#fleet, { name, sources, assertMayTakeOver });
        const parts = await this.#workIn(context, sources, work);
        if (!sources.isClosed) return outcome(parts);
        member.assertReachable();
      }
      throw new Error('The connection to the member keeps changing.');
    } catch (error) {
      return outcome(
        error instanceof MemberUnreachable
          ? { state: 'unreachable', message: error.message }
          : failure(error),
      );
    }
  }

  async #workIn(context: ClusterContext<P>, sources: MemberSources<P>, work: Work<P>): ReturnType<Work<P>> {
    const { run, copy } = this.#context;
    let parts: Partial<MemberOutcome>;
    try {
      await sources.runHooks.begin(run, () => copy.entry);
      parts = await work(context, sources);
    } catch (error) {
      parts = failure(error);
    }
    sources.runHooks.end(run.key, parts.error === undefined);
    return parts;
  }

  async #connect(name: string): Promise<Member<P>> {
    const { members: access } = this.#fleet.host.runtime;
    const key = secretKeyOf(name, this.#primary);
    if (this.#unproven.has(name)) throw new MemberUnreachable(UNPROVEN);
    if (!mayUse(key, this.#primary, this.#fleet.settings.namespaces)) {
      throw new MemberUnreachable(
        `Its Secret is not in the namespace of the ${this.#primary.kind}. Other namespaces need the fleet's option "namespaces".`,
      );
    }
    if (!access) return this.#acquire(name);
    if (!this.#context.run.deletion) await this.#record?.prove(name, this.#known.get(name) ?? UNTOUCHED);
    // A member that is being left needs its Secret once more, even if that can no longer be kept.
    const { resource: secret, waitingFor = `${this.#secrets.describe(key)} does not exist` } =
      this.#chosen.has(name) && !this.#context[INTERNALS].isPlan
        ? await this.#secrets.hold(key, this.#primary)
        : { resource: await this.#secrets.read(key) };
    const member = this.#acquire(name);
    if (secret) member.useSecret(secret, access);
    else member.forgetSecret(`${waitingFor}.`);
    return member;
  }

  /** Two chosen members that are one cluster would take an object from each other for ever. */
  #checkTakeover(name: string, mark: string, subject: string): void {
    if (!this.#record || !mark.startsWith(MEMBER_MARK_PREFIX)) return;
    const [key = ''] = mark.slice(MEMBER_MARK_PREFIX.length).split(':');
    const other = memberNameOf(key, this.#primary);
    if (other === name || !this.#chosen.has(other) || !mark.startsWith(this.#fleet.markPrefixOf(key))) return;
    throw new OwnershipError(
      `${subject} has been written through the member "${other}", which is the same cluster. Choose only one of the two.`,
    );
  }
}

/** Stands above all dependents in a member that the primary has left. Its name appears in the messages of those that stay. */
const LEFT: DependentResource = { name: 'this member', reconcile: () => ({ operation: 'unchanged' }) };

/** The graph in which nothing is wanted. Running it deletes in the right order, and keeps what holds data. */
function unwantedGraphOf<P extends KubernetesObject>({ nodes }: Graph<P>): Graph<P> {
  return buildGraph([
    { dependent: LEFT, reconcilePrecondition: () => false },
    ...nodes.map(({ dependent, conditions, parents }) => ({
      ...conditions,
      dependent,
      dependsOn: [LEFT, ...parents.map((index) => nodes[index]?.dependent)],
    })),
  ]);
}

function outcomeOf(name: string, isChosen: boolean, parts: Partial<MemberOutcome>): MemberOutcome {
  return {
    name,
    isChosen,
    state: 'ready',
    message: undefined,
    error: undefined,
    dependents: [],
    isLeft: false,
    resultOf: () => undefined,
    ...parts,
  };
}

function failure(thrown: unknown): Pick<MemberOutcome, 'state' | 'message' | 'error'> {
  const error = toError(thrown);
  return { state: 'failed', message: error.message, error };
}

function withWayOut(outcome: MemberOutcome): MemberOutcome {
  if (outcome.state !== 'unreachable' && outcome.state !== 'failed') return outcome;
  const wayOut = `If it is gone for good, set the annotation ${ABANDON_MEMBERS_ANNOTATION}=${outcome.name}`;
  return { ...outcome, message: `${outcome.message?.replace(/\.?$/, '.')} ${wayOut}` };
}

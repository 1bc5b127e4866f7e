import { hash } from 'node:crypto';
import { storedNameOf } from '../api/configuration.ts';
import type { EventSource, EventSourceContext, EventSourceHost } from '../api/event-source.ts';
import type { Context } from '../api/context.ts';
import type { Namespaces } from '../api/options.ts';
import type { NamespaceSet } from '../cache/resource-cache.ts';
import type { RunContext } from '../controller/run/run-context.ts';
import { ReferencedSource } from '../dependent/references/referenced-source.ts';
import { Secret } from '../resource/kinds.ts';
import { entriesOf, placementsOf, recordedMembers } from '../resource/members-annotation.ts';
import { idOf, keyOf, type KubernetesObject } from '../resource/object.ts';
import type { Permission } from '../resource/permission.ts';
import { qualifiedName } from '../resource/resource-type.ts';
import { MEMBER_MARK_PREFIX } from '../resource/stored-names.ts';
import { EventSourceRegistry } from '../source/registry.ts';
import { LinkedWorkflow } from '../workflow/workflow.ts';
import { FleetRun } from './fleet-run.ts';
import { isSameProof, mayUse, needsProof, proofFor } from './member-proof.ts';
import { secretKeyOf } from './member-record.ts';
import { describeUnready } from './member-result.ts';
import { Member } from './member.ts';

/** A fleet's options, checked. */
export interface FleetSettings<P extends KubernetesObject> {
  readonly name: string;
  readonly workflow: LinkedWorkflow<P>;
  readonly namespaces: Namespaces | undefined;
  readonly timeout: number;
  readonly maxBytes: number;
  readonly allowedHosts: readonly string[] | undefined;
  readonly secretsName: string;
}

/** The key of a fleet in a primary's record of its members. */
function recordKeyOf<P extends KubernetesObject>(
  name: string,
  { configuration }: EventSourceContext<P>,
): string {
  return `${name}@${storedNameOf(configuration)}`;
}

/**
 * The source that watches the Secrets of the recorded members, and keeps each until no primary records it. The members of
 * the controller's other fleets count too, because those fleets may have been removed.
 */
export function createSecretSource<P extends KubernetesObject>(
  { name, namespaces, secretsName }: FleetSettings<P>,
  context: EventSourceContext<P>,
): ReferencedSource<Secret, P> {
  const fleet = recordKeyOf(name, context);
  const controller = storedNameOf(context.configuration);
  const references = (primary: P) =>
    // The watch may report an older version of the primary after a run has recorded a member.
    [primary, context.primaryCache.get(primary.metadata) ?? []]
      .flat()
      .flatMap((version) => [
        ...recordedMembers(version, fleet).keys(),
        ...placementsOf(version, controller).flatMap((one) => (one.recordKey === fleet ? [] : one.member)),
      ])
      .map((member) => secretKeyOf(member, primary))
      .filter((key) => mayUse(key, primary, namespaces))
      .map(idOf);
  const mayKeep = (primary: P, secret: Secret): boolean => {
    const key = keyOf(secret.metadata);
    return (
      !needsProof(key, primary) ||
      entriesOf(primary, controller).some(
        ({ member, recordKey, proof }) =>
          member === key && isSameProof(proof, proofFor(recordKey, primary, secret)),
      )
    );
  };
  return new ReferencedSource(Secret, { name: secretsName, references, mayKeep, namespaces });
}

/**
 * One controller's state of a fleet: the members that its primaries use. It has no `failure`, because a member that is
 * down is the problem of those primaries, and must not make the operator unready.
 */
export class FleetSource<P extends KubernetesObject> implements EventSource<P> {
  readonly name: string;
  readonly permissions: readonly Permission[];
  readonly isFleet = true;
  readonly recordKey: string;
  /** Stands for the fleet's dependents. If a primary has recorded another, some may have been removed since. */
  readonly digest: string;
  /** The kinds of its dependents, as far as they are fixed. */
  readonly kinds: readonly string[];
  readonly settings: FleetSettings<P>;
  /** By the key of their Secret. */
  readonly #members = new Map<string, Member<P>>();
  /** By the key of a primary, the Secrets of the members that it uses, with the value that it has recorded. */
  readonly #used = new Map<string, Map<string, string>>();
  /** By name, fleets without dependents that stand in for removed ones, and how many runs each has under way. */
  readonly #standIns = new Map<string, { readonly fleet: FleetSource<P>; runs: number }>();
  readonly #context: EventSourceContext<P>;
  #host: EventSourceHost<P> | undefined;
  #substituted: LinkedWorkflow<P> | undefined;

  constructor(settings: FleetSettings<P>, context: EventSourceContext<P>) {
    const { name, workflow } = (this.settings = settings);
    this.name = name;
    this.#context = context;
    this.permissions = [{ resource: context.configuration.resource, verbs: ['patch'] }];
    this.recordKey = recordKeyOf(name, context);
    const dependents = workflow.graph.nodes.map(({ dependent }) => {
      const type = dependent.resourceType;
      return `${dependent.name}@${type ? qualifiedName(type) : ''}`;
    });
    this.digest = hash('sha256', dependents.toSorted().join('\n')).slice(0, 8);
    const types = workflow.graph.nodes.flatMap(
      ({ dependent }) => (dependent.delete && dependent.resourceType) || [],
    );
    this.kinds = [...new Set(types.map(qualifiedName))].toSorted();
  }

  /** The sources that each member gets, for working out its RBAC. They are never started. */
  describeMember(): { readonly sources: EventSourceRegistry<P> } {
    const sources = new EventSourceRegistry({ ...this.#context, isInMember: true }, () => this.host);
    sources.add(this.settings.workflow);
    return { sources };
  }

  get isRunning(): boolean {
    return this.#host !== undefined;
  }

  get host(): EventSourceHost<P> {
    if (this.#host) return this.#host;
    throw new Error(`The fleet "${this.name}" has stopped.`);
  }

  /** The dependents to run in each member. */
  get workflow(): LinkedWorkflow<P> {
    return this.#substituted ?? this.settings.workflow;
  }

  start(host: EventSourceHost<P>): void {
    this.#host = host;
    const substitute = host.runtime.members?.substitute;
    this.#substituted = substitute && this.settings.workflow.substituted(substitute);
    host.onPrimaryChange(({ key, isRemoval }) => {
      if (isRemoval) this.releaseAll(key);
    });
  }

  stop(): void {
    this.#host = undefined;
    for (const primaryKey of this.#used.keys()) this.releaseAll(primaryKey);
    for (const { fleet } of this.#standIns.values()) fleet.stop();
    this.#standIns.clear();
  }

  /** It does not wait for the members, since one that hangs would hold up the whole controller. */
  changeNamespaces(namespaces: NamespaceSet): void {
    for (const member of this.#members.values()) member.changeNamespaces(namespaces);
    for (const { fleet } of this.#standIns.values()) fleet.changeNamespaces(namespaces);
  }

  /**
   * A fleet that has no dependents and chooses no member does this by its ordinary run: all that it finds under its name
   * is a leftover. It reaches the members by this fleet's rules, since those of the removed one are gone.
   */
  async pruneRemovedFleet(name: string, given: Context<P>): Promise<string | undefined> {
    const context = given as RunContext<P>;
    const standIn = this.#standIns.get(name) ?? { fleet: this.#newStandIn(name), runs: 0 };
    this.#standIns.set(name, standIn);
    standIn.runs++;
    try {
      const secrets = context.eventSources.get(this.settings.secretsName) as ReferencedSource<Secret, P>;
      const run = new FleetRun(standIn.fleet, secrets, context, []);
      const outcomes = await (context.isLeaving ? run.cleanup() : run.reconcile(true));
      const errors = outcomes.flatMap(({ error }) => error ?? []);
      const unready = describeUnready(outcomes);
      const problem = unready && `The objects of the removed fleet "${name}" are not all pruned: ${unready}`;
      if (errors.length > 0) throw new AggregateError(errors, problem);
      return problem;
    } finally {
      standIn.runs--;
      this.#dropIdleStandIns();
    }
  }

  #newStandIn(name: string): FleetSource<P> {
    const workflow = new LinkedWorkflow<P>({ dependents: [] }, true);
    const fleet = new FleetSource({ ...this.settings, name, workflow }, this.#context);
    fleet.#host = this.host;
    return fleet;
  }

  /** Their names come from annotations, so there is no end to them. */
  #dropIdleStandIns(): void {
    for (const [name, { fleet, runs }] of this.#standIns)
      if (runs === 0 && fleet.#used.size === 0) this.#standIns.delete(name);
  }

  /** Goes before the name of a dependent where an object in this member records it. */
  markPrefixOf(secretKey: string): string {
    return `${MEMBER_MARK_PREFIX}${secretKey}:${this.name}:`;
  }

  /** What this process remembers of the primary's record. It outlasts a `kubectl replace`, which drops annotations. */
  usedBy(primaryKey: string): ReadonlyMap<string, string> {
    return this.#used.get(primaryKey) ?? new Map();
  }

  /** The member, which stays connected until each primary has called {@link release}. */
  acquire(primaryKey: string, key: string, recorded: string): Member<P> {
    const { host, workflow, settings } = this;
    let member = this.#members.get(key);
    if (!member) {
      member = new Member({
        host,
        workflow,
        key,
        markPrefix: this.markPrefixOf(key),
        timeout: settings.timeout,
        maxBytes: settings.maxBytes,
        allowedHosts: settings.allowedHosts,
      });
      this.#members.set(key, member);
    }
    member.users.add(primaryKey);
    this.#used.set(primaryKey, (this.#used.get(primaryKey) ?? new Map<string, string>()).set(key, recorded));
    return member;
  }

  release(primaryKey: string, key: string): void {
    const used = this.#used.get(primaryKey);
    if (used?.delete(key) && used.size === 0) this.#used.delete(primaryKey);
    const member = this.#members.get(key);
    member?.releasePrimary(primaryKey);
    if (member?.users.size !== 0) return;
    this.#members.delete(key);
    member.close();
  }

  releaseAll(primaryKey: string): void {
    for (const key of this.usedBy(primaryKey).keys()) this.release(primaryKey, key);
    for (const { fleet } of this.#standIns.values()) fleet.releaseAll(primaryKey);
    this.#dropIdleStandIns();
  }
}

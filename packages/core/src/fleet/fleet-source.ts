import { hash } from 'node:crypto';
import { storedNameOf } from '../api/configuration.ts';
import type { EventSource, EventSourceContext, EventSourceHost } from '../api/event-source.ts';
import type { Namespaces } from '../api/options.ts';
import type { NamespaceSet } from '../cache/resource-cache.ts';
import { ReferencedSource } from '../dependent/references/referenced-source.ts';
import { Secret } from '../resource/kinds.ts';
import { recordedMembers } from '../resource/members-annotation.ts';
import { idOf, type KubernetesObject } from '../resource/object.ts';
import type { Permission } from '../resource/permission.ts';
import { qualifiedName } from '../resource/resource-type.ts';
import { MEMBER_MARK_PREFIX } from '../resource/stored-names.ts';
import { EventSourceRegistry } from '../source/registry.ts';
import type { LinkedWorkflow } from '../workflow/workflow.ts';
import { secretKeyOf } from './member-record.ts';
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
 * Whether the primary may use this Secret. Its author may also edit the record, so without `namespaces` they could
 * otherwise borrow the kubeconfig of any other namespace.
 */
export function mayUse(
  secretKey: string,
  { metadata }: KubernetesObject,
  namespaces: Namespaces | undefined,
): boolean {
  return !metadata.namespace || namespaces !== undefined || idOf(secretKey).namespace === metadata.namespace;
}

/** The source that watches the Secrets of the recorded members, and keeps each until no primary records it. */
export function createSecretSource<P extends KubernetesObject>(
  { name, namespaces, secretsName }: FleetSettings<P>,
  context: EventSourceContext<P>,
): ReferencedSource<Secret, P> {
  const fleet = recordKeyOf(name, context);
  const references = (primary: P) =>
    // The watch may report an older version of the primary after a run has recorded a member.
    [primary, context.primaryCache.get(primary.metadata)]
      .flatMap((version) => (version ? [...recordedMembers(version, fleet).keys()] : []))
      .map((member) => secretKeyOf(member, primary))
      .filter((key) => mayUse(key, primary, namespaces))
      .map(idOf);
  return new ReferencedSource(Secret, { name: secretsName, references, namespaces });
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
  readonly settings: FleetSettings<P>;
  /** The dependents to run in each member. A plan replaces those that it may not run. */
  workflow: LinkedWorkflow<P>;
  /** By the key of their Secret. */
  readonly #members = new Map<string, Member<P>>();
  /** By the key of a primary, the Secrets of the members that it uses, with the value that it has recorded. */
  readonly #used = new Map<string, Map<string, string>>();
  readonly #context: EventSourceContext<P>;
  #host: EventSourceHost<P> | undefined;

  constructor(settings: FleetSettings<P>, context: EventSourceContext<P>) {
    const { name, workflow } = (this.settings = settings);
    this.name = name;
    this.#context = context;
    this.workflow = workflow;
    this.permissions = [{ resource: context.configuration.resource, verbs: ['patch'] }];
    this.recordKey = recordKeyOf(name, context);
    const dependents = workflow.graph.nodes.map(({ dependent }) => {
      const type = dependent.resourceType;
      return `${dependent.name}@${type ? qualifiedName(type) : ''}`;
    });
    this.digest = hash('sha256', dependents.toSorted().join('\n')).slice(0, 8);
  }

  /** The sources that each member gets, for working out its RBAC. They are never started. */
  describeMember(): { readonly sources: EventSourceRegistry<P> } {
    const sources = new EventSourceRegistry({ ...this.#context, isInMember: true }, () => this.host);
    sources.add(this.settings.workflow);
    return { sources };
  }

  get host(): EventSourceHost<P> {
    if (this.#host) return this.#host;
    throw new Error(`The fleet "${this.name}" has stopped.`);
  }

  start(host: EventSourceHost<P>): void {
    this.#host = host;
    host.onPrimaryChange(({ key, isRemoval }) => {
      if (isRemoval) this.releaseAll(key);
    });
  }

  stop(): void {
    this.#host = undefined;
    for (const primaryKey of this.#used.keys()) this.releaseAll(primaryKey);
  }

  /** It does not wait for the members, since one that hangs would hold up the whole controller. */
  changeNamespaces(namespaces: NamespaceSet): void {
    for (const member of this.#members.values()) member.changeNamespaces(namespaces);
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
  }
}

import { isApiError, type KubernetesObject, type ResourceType } from '@steersman/core';
import type { ObjectPolicy } from '@steersman/core/tooling';
import type { OperatorProcess } from './operator-process.ts';
import type { Redactor } from './redaction.ts';
import { OBSERVED, pathMatcher, secretValuesOf, TreeBuilder, type Branch, type Tree } from './state-tree.ts';
import type { Live, Tracked, TrialObjects } from './trial-objects.ts';

/** What is known of one object at a checkpoint, beside its content. */
export interface ObjectFacts extends ObjectPolicy {
  /** The two parts of its path. */
  readonly kind: string;
  readonly name: string;
  readonly isOperators: boolean;
  readonly isPrimary: boolean;
  readonly isWatched: boolean;
  /** It is a Job or a Pod that has run to its end. */
  readonly isFinished: boolean;
  /** The finalizers that hold it, if it is being deleted. */
  readonly heldBy: readonly string[] | undefined;
  readonly live: Live;
}

/** A primary whose last run failed. */
export interface Failure {
  readonly message: string;
  readonly isRetried: boolean;
  /** The API server found an object invalid, as it does when a spec holds a bad value. */
  readonly isInvalid: boolean;
}

/** A trial at rest after one step. */
export interface Checkpoint {
  readonly step: number;
  readonly state: Branch;
  readonly objects: readonly ObjectFacts[];
  readonly failures: readonly Failure[];
  /** Whether an external dependent may retain its resources. Nothing tells which part of `observe` those are. */
  readonly retainsObserved: boolean;
}

/** Turns what a trial has read into {@link Checkpoint}s. */
export class CheckpointWriter {
  readonly #objects: TrialObjects;
  readonly #redactor: Redactor;
  readonly #mask: readonly string[];

  constructor(objects: TrialObjects, redactor: Redactor, mask: readonly string[]) {
    this.#objects = objects;
    this.#redactor = redactor;
    this.#mask = mask;
  }

  write(step: number, lives: readonly Live[], observed: unknown, process: OperatorProcess): Checkpoint {
    const { byUid, namespace } = this.#objects;
    const { probe, primaryTypes } = process;
    const isPrimary = (type: ResourceType): boolean =>
      primaryTypes.some(({ group, kind }) => group === type.group && kind === type.kind);
    // Other projects reuse the names of built-in kinds, as Knative does with Service.
    const kindOf = ({ type }: Tracked): string =>
      isBuiltIn(type) || isPrimary(type) ? type.kind : `${type.kind}.${type.group}`;
    const uids = new Set(lives.map(({ object }) => object.metadata.uid?.replaceAll('-', '')));
    const builder = new TreeBuilder(namespace, pathMatcher(this.#mask), (uid) => {
      const owner = byUid.get(uid);
      return (
        owner &&
        `<uid of ${uids.has(uid) ? '' : 'a deleted '}${owner.type.kind} ${this.#objects.nameOf(owner)}>`
      );
    });
    const state = new Map<string, Tree>();
    const objects: ObjectFacts[] = [];
    for (const live of lives) {
      const { type, object } = live;
      const [kind, name] = [kindOf(live), builder.normalize(this.#objects.nameOf(live))];
      if (type.id === 'secrets.v1')
        for (const [, value] of secretValuesOf(object)) this.#redactor.add(builder.normalize(value));
      const tree = builder.ofObject(object, `${kind}/${name}`, isPrimary(type) || !isBuiltIn(type));
      if (tree === undefined) continue;
      state.set(kind, new Map(state.get(kind) as Branch | undefined).set(`/${name}`, tree));
      objects.push({
        ...probe.policyOf(object),
        kind,
        name,
        live,
        isOperators: live.creator === 'operator',
        isPrimary: live.creator === 'user' && isPrimary(type),
        isWatched: probe.informers.some(
          (informer) =>
            informer.spec.type.id === type.id &&
            (informer.spec.namespace ?? live.namespace) === live.namespace &&
            informer.selects(object),
        ),
        isFinished: isFinished(object),
        heldBy: object.metadata.deletionTimestamp ? (object.metadata.finalizers ?? []) : undefined,
      });
    }
    const outside = builder.ofObserved(observed);
    if (outside !== undefined) state.set(OBSERVED, outside);
    const failures = [...process.failures.values()]
      .filter(({ resource }) => lives.some(({ type, name }) => isPrimary(type) && name === resource.name))
      .map(({ error, controller, resource }) => ({
        message: builder.normalize(error?.message ?? 'The primary does not fit its schema.'),
        isRetried: probe.isRetrying(controller, resource),
        isInvalid: isInvalid(error),
      }));
    return { step, state, objects, failures, retainsObserved: probe.retainsExternalResources };
  }
}

function isBuiltIn({ group }: ResourceType): boolean {
  return !group.includes('.') || group.endsWith('.k8s.io');
}

function isFinished(object: KubernetesObject): boolean {
  const { status } = object as { status?: { completionTime?: string; phase?: string } };
  return object.kind === 'Job'
    ? Boolean(status?.completionTime)
    : /^(Succeeded|Failed)$/.test(status?.phase ?? '');
}

function isInvalid(error: unknown): boolean {
  const { errors = [], cause } = (error ?? {}) as { errors?: unknown[]; cause?: unknown };
  return isApiError(error, 422) || [errors, cause ?? []].flat().some(isInvalid);
}

import type { Readable } from 'node:stream';
import type { KubernetesObject } from '@steersman/core';
import type { Pod } from '@steersman/core/kinds';
import { CONTAINER_STATES, isSidecar, type Container, type ContainerState } from './pod-status.ts';
import { FilterError } from './sync-loop.ts';

/** Selects objects, present and future. Each field that is given has to match, so `{}` selects all. */
export interface ObjectFilter {
  namespace?: string;
  name?: string;
  labels?: Readonly<Record<string, string>>;
}

/** Selects the containers of Pods. `image` and `container` narrow the choice within each Pod. */
export interface PodFields extends ObjectFilter {
  image?: string;
  container?: string;
}

/** Selects containers by their fields, or whole Pods by a function. */
export type PodFilter = PodFields | ((pod: Pod) => boolean);

/** A request for a container's log. */
export interface LogRequest {
  readonly pod: Pod;
  readonly container: string;
  /** Whether the log of the run before the last restart is wanted. */
  readonly previous: boolean;
}

/** A command that someone runs in a container. */
export interface ExecRequest {
  readonly pod: Pod;
  readonly container: string;
  readonly command: readonly string[];
  /** Ends when the caller closes it, and at once if the caller sends no input. */
  readonly stdin: Readable;
}

/** What a command prints, and how it ends. Text alone is the standard output of a success. */
export type ExecResult = string | { stdout?: string | Uint8Array; stderr?: string; exitCode?: number };

/** What the selected containers do. For each field, the newest rule that gives it decides. */
export interface PodBehaviour {
  /** Default: `'Completed'` in the Pod of a Job, and `'Ready'` in any other. */
  state?: ContainerState;
  /** The exit code of a container that is `'Crashing'`. Default: 1. */
  exitCode?: number;
  /** Default: empty. */
  logs?: string | ((request: LogRequest) => string | Promise<string>);
  /** Default: every command fails with the exit code 127. */
  exec?: (request: ExecRequest) => ExecResult | Promise<ExecResult>;
}

/** The fields of a filter that selects objects of any kind. */
export const OBJECT_FIELDS = ['namespace', 'name', 'labels'];

/** Refuses a misspelt field, which would otherwise make a rule select everything or do nothing. */
export function checkFields(value: unknown, known: readonly string[], subject: string): void {
  const hint = `use an object with any of ${known.join(', ')}`;
  if (typeof value !== 'object' || value === null) throw new TypeError(`${subject} is wrong; ${hint}.`);
  const unknown = Object.keys(value).find((field) => !known.includes(field));
  if (unknown !== undefined) throw new TypeError(`${subject} has no "${unknown}"; ${hint}.`);
}

/** Returns the filter, or throws if it has an unknown field. */
export function checkedPodFields(filter: PodFields): PodFields {
  checkFields(filter, [...OBJECT_FIELDS, 'image', 'container'], 'The filter of simulatePods');
  return filter;
}

/** Whether the object has the namespace, the name and the labels that the filter gives. */
export function matchesObject(
  { namespace, name, labels }: ObjectFilter,
  { metadata }: KubernetesObject,
): boolean {
  return (
    (namespace === undefined || namespace === metadata.namespace) &&
    (name === undefined || name === metadata.name) &&
    Object.entries(labels ?? {}).every(([key, value]) => metadata.labels?.[key] === value)
  );
}

/** The rules that tests have given for Pods. */
export class PodRules {
  readonly #rules = new Set<{ filter: PodFilter; behaviour: PodBehaviour }>();

  /** Returns a function that removes the rule. */
  add(filter: PodFilter, behaviour: PodBehaviour): () => void {
    if (typeof filter !== 'function') checkedPodFields(filter);
    checkFields(behaviour, ['state', 'exitCode', 'logs', 'exec'], 'The behaviour of simulatePods');
    const { state = 'Ready', exitCode = 1, exec } = behaviour;
    if (!CONTAINER_STATES.includes(state))
      throw new TypeError(`state: "${state}" is none of ${CONTAINER_STATES.join(', ')}.`);
    if (!Number.isInteger(exitCode) || exitCode < 1 || exitCode > 255)
      throw new TypeError(`exitCode: use a whole number from 1 to 255, or state: 'Completed' for 0.`);
    if (exec !== undefined && typeof exec !== 'function')
      throw new TypeError(`exec: use a function, such as () => 'the output'.`);
    const given = Object.fromEntries(Object.entries(behaviour).filter(([, value]) => value !== undefined));
    const rule = { filter, behaviour: given };
    this.#rules.add(rule);
    return () => void this.#rules.delete(rule);
  }

  /** What one container of a Pod does. */
  behaviourOf(pod: Pod, container: Container): PodBehaviour & { state: ContainerState } {
    const isInit = pod.spec?.initContainers?.includes(container) ?? false;
    const isOfJob = pod.metadata.ownerReferences?.some(
      ({ apiVersion, kind }) => apiVersion === 'batch/v1' && kind === 'Job',
    );
    const ends = isInit ? !isSidecar(container) : isOfJob;
    let result: PodBehaviour & { state: ContainerState } = { state: ends ? 'Completed' : 'Ready' };
    for (const { filter, behaviour } of this.#rules) {
      if (!matchesContainer(filter, pod, container)) continue;
      // A rule for the whole Pod is meant for its main containers, which an init container must not hold up.
      const isNamed = typeof filter !== 'function' && filter.container !== undefined;
      const keepsState = isInit && !isNamed && behaviour.state !== 'ImagePullBackOff';
      result = { ...result, ...behaviour, ...(keepsState && { state: result.state }) };
    }
    return result;
  }
}

function matchesContainer(filter: PodFilter, pod: Pod, { name, image }: Container): boolean {
  if (typeof filter !== 'function')
    return (
      matchesObject(filter, pod) && (filter.container ?? name) === name && (filter.image ?? image) === image
    );
  try {
    return filter(pod);
  } catch (cause) {
    const message = `The filter of simulatePods threw for the Pod ${pod.metadata.name}: ${String(cause)}`;
    throw new FilterError(message, { cause });
  }
}

import { idOfReference } from '../../api/context.ts';
import type { EventSource, EventSourceHost, PrimaryChange } from '../../api/event-source.ts';
import { keyOf, type KubernetesObject } from '../../resource/object.ts';
import { ManualClock } from '../../util/manual-clock.ts';

export const primary = (name: string, uid = `uid-${name}`, generation = 1): KubernetesObject => ({
  apiVersion: 'example.com/v1',
  kind: 'Site',
  metadata: { name, namespace: 'ns', uid, generation },
});

/** Stands in for a controller: it has primaries, and keeps what a source triggers and logs. */
export function testHost(...initial: KubernetesObject[]) {
  const clock = new ManualClock();
  const end = new AbortController();
  const primaries = new Map<string, PrimaryChange<KubernetesObject>>();
  const triggered: string[] = [];
  const errors: string[] = [];
  let listener: ((change: PrimaryChange<KubernetesObject>) => void) | undefined;
  const announce = (object: KubernetesObject, isRemoval: boolean) => {
    const change = {
      key: keyOf(object.metadata),
      uid: object.metadata.uid ?? '',
      isRemoval,
      read: () => object,
    };
    if (isRemoval) primaries.delete(change.key);
    else primaries.set(change.key, change);
    listener?.(change);
  };
  for (const object of initial) announce(object, false);
  const triggerKey = (key: string, details: { action?: string; key?: string } = {}) =>
    void triggered.push([key, details.action, details.key].filter(Boolean).join(' '));
  const replica = { isStandby: false };
  const guard = () => {
    if (replica.isStandby) throw new Error('This replica is not the leader.');
  };
  const host = {
    clock,
    signal: end.signal,
    sourceName: 'test',
    configuration: { resource: { kind: 'Site', scope: 'Namespaced' } },
    log: { debug() {}, error: ({ err }: { err: Error }) => errors.push(err.message) },
    runtime: { triggerKey, recordEvent() {}, primaries, isStarted: () => false, guard },
    trigger: (reference, details) => triggerKey(keyOf(idOfReference(reference)), details),
    onPrimaryChange(given) {
      listener = given;
      for (const change of primaries.values()) given(change);
    },
  } satisfies Partial<Pick<EventSourceHost, 'trigger' | 'onPrimaryChange'>> & Record<string, unknown>;
  return {
    clock,
    triggered,
    errors,
    replica,
    put: (object: KubernetesObject) => announce(object, false),
    remove: (object: KubernetesObject) => announce(object, true),
    stop: () => end.abort(),
    async start<S extends EventSource>(source: S) {
      await source.start(host as unknown as EventSourceHost);
      return source;
    },
  };
}

/** A fetch whose calls the test answers by hand. */
export function manualFetch<T>() {
  const calls: { resolve(value: T): void; reject(error: unknown): void }[] = [];
  return { calls, fetch: () => new Promise<T>((resolve, reject) => calls.push({ resolve, reject })) };
}

import { NamespaceFailure } from '../cache/diagnosis.ts';
import type { ObservedController } from '../telemetry/controller-observer.ts';
import type { ControllerLoad } from '../telemetry/metrics.ts';

/** An event source that is not working. */
export interface UnhealthySource {
  /** Absent for what serves the whole operator, such as its Leases. */
  readonly controller?: string;
  /** `primary` for the controller's own kind. */
  readonly source: string;
  /** Present if it fails in a namespace that `namespaceSelector` has chosen. The operator is ready all the same. */
  readonly namespace?: string;
  readonly message: string;
}

/** The controller's sources that are not working. `startFailure` is the error of its last start, if that failed. */
export function unhealthySourcesOf(
  controller: ObservedController,
  startFailure: Error | undefined,
): UnhealthySource[] {
  const failures: [string, Error][] = startFailure
    ? [[controller.sources.nameOfFailed(startFailure) ?? 'primary', startFailure]]
    : controller.failures;
  return failures.map(([source, failure]) => ({
    controller: controller.configuration.name,
    source,
    ...(failure instanceof NamespaceFailure && { namespace: failure.namespace }),
    message: failure.message,
  }));
}

/**
 * Describes each run that has lasted twice its timeout. Only these fail the liveness probe: a restart is the only
 * way to free a primary whose run never ends, whereas it would not mend a failing watch.
 */
export function hungRunsOf({ processor, configuration }: ObservedController, now: number): string[] {
  const { name, timeout } = configuration;
  return processor
    .runs()
    .filter(({ startedAt }) => now - startedAt > 2 * timeout)
    .map(
      ({ key }) =>
        `${name}: the run of "${key}" has ignored its timeout of ${timeout} ms, and has now taken twice that long`,
    );
}

/** How busy the controller is. `isActive` is false on a standby. */
export function loadOf(controller: ObservedController, now: number, isActive: boolean): ControllerLoad {
  const { configuration, processor } = controller;
  return {
    name: configuration.name,
    concurrency: configuration.concurrency,
    known: processor.counts.known,
    // A standby's queue holds every primary, which is no backlog to be alarmed about.
    queued: isActive ? processor.counts.queued : 0,
    runningFor: processor.runs().map(({ startedAt }) => now - startedAt),
  };
}

/** Says what a controller that has not started yet is waiting for. */
export function describePendingStart({ configuration, sources, failures }: ObservedController): string {
  const unread = sources.starting().join(', ') || configuration.resource.plural;
  return `Controller "${configuration.name}": ${failures[0]?.[1].message ?? `${unread} not read yet.`}`;
}

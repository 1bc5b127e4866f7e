/** The kinds of well-known projects that the kstatus conventions would judge wrongly. */
import type { KubernetesObject } from '../../resource/object.ts';
import { field } from '../../util/json.ts';
import {
  about,
  conditionIn,
  conditionMessage,
  failed,
  itemsOf,
  lacking,
  messageIf,
  outdated,
  spec,
  status,
  textOf,
  worstOf,
  type Check,
  type Checks,
  type Verdict,
} from './check.ts';

/**
 * Gateway API has conditions for an object, for each listener, and for each parent. Only a refusal is a failure: an
 * address or a backend that is missing may be about to come.
 */
function gatewayConditions(object: KubernetesObject, holder: unknown, required: readonly string[]): Verdict {
  return worstOf(
    ['Accepted', 'ResolvedRefs', 'Programmed'].map((type) => {
      const condition = conditionIn(holder, type);
      const problem = messageIf(condition, 'False');
      const isRefused = type === 'Accepted' && condition?.reason !== 'Pending';
      const isAwaited = condition ? condition.status !== 'True' : required.includes(type);
      return (
        outdated(object, condition?.observedGeneration) ||
        (isRefused ? failed(problem) : problem) ||
        (isAwaited && `it is not ${type === 'ResolvedRefs' ? 'resolved' : type.toLowerCase()} yet`)
      );
    }),
  );
}

const gateway: Check = (object) =>
  worstOf([
    gatewayConditions(object, status(object), ['Accepted', 'Programmed']),
    ...itemsOf(status(object, 'listeners')).map((listener) =>
      about(`listener "${String(field(listener, 'name'))}"`, gatewayConditions(object, listener, [])),
    ),
  ]);

/** A route's status may still have entries for parents that it has left, so its spec says which ones count. */
const route: Check = (object) => {
  const defaults = { kind: 'Gateway', namespace: object.metadata.namespace };
  const identify = (reference: unknown): string =>
    JSON.stringify(
      ['kind', 'namespace', 'name', 'sectionName', 'port'].map(
        (key) => field(reference, key) ?? field(defaults, key),
      ),
    );
  const entries = itemsOf(status(object, 'parents'));
  return worstOf(
    itemsOf(spec(object, 'parentRefs')).map((reference) => {
      const entry = entries.find((one) => identify(field(one, 'parentRef')) === identify(reference));
      return about(
        `parent "${String(field(reference, 'name'))}"`,
        gatewayConditions(object, entry, ['Accepted']),
      );
    }),
  );
};

/** Judges the entries of a status list, of which there must be one. */
const eachOf =
  (list: string): Check =>
  (object) => {
    const entries = itemsOf(status(object, list));
    if (entries.length === 0) return 'it is not accepted yet';
    return worstOf(entries.map((entry) => gatewayConditions(object, entry, ['Accepted'])));
  };

const gatewayApi: Check = (object) => {
  const { kind } = object;
  if (kind === 'GatewayClass') return gatewayConditions(object, status(object), ['Accepted']);
  if (kind === 'Gateway' || kind.endsWith('ListenerSet')) return gateway(object);
  if (kind.endsWith('Route')) return (spec(object, 'parentRefs') ? route : eachOf('parents'))(object);
  return kind.endsWith('Policy') && eachOf('ancestors')(object);
};

/** cert-manager always sets `Ready` in the end, but often after another condition. */
const needsReady: Check = (object) =>
  outdated(object, conditionIn(status(object), 'Ready')?.observedGeneration) || lacking(object, 'Ready');

/** A Certificate whose renewal fails is ready for as long as the one that it has is valid. */
const certificate: Check = (object) => {
  const waiting = needsReady(object);
  const issuing = conditionIn(status(object), 'Issuing');
  const isCurrent = !outdated(object, issuing?.observedGeneration);
  return waiting && ((isCurrent && failed(messageIf(issuing, 'False'))) || waiting);
};

const certificateRequest: Check = (object) =>
  failed(
    conditionMessage(object, 'Denied', 'True') ||
      conditionMessage(object, 'InvalidRequest', 'True') ||
      (conditionIn(status(object), 'Ready')?.reason === 'Failed' && lacking(object, 'Ready')),
  ) || needsReady(object);

/** For kinds whose schema has a status that a default installation never writes. */
const unlessReported =
  (type: string): Check =>
  (object) =>
    conditionMessage(object, type, 'False');

/** The checks for those kinds. */
export const ADD_ON_CHECKS: Checks = {
  '*.gateway.networking.k8s.io': gatewayApi,
  '*.gateway.networking.x-k8s.io': gatewayApi,
  '*.cert-manager.io': needsReady,
  'Certificate.cert-manager.io': certificate,
  'CertificateRequest.cert-manager.io': certificateRequest,
  // The snapshot controller tries again after an error.
  'VolumeSnapshot.snapshot.storage.k8s.io': (object) =>
    status(object, 'readyToUse') !== true &&
    (textOf(status(object, 'error', 'message')) ?? 'it is not ready to use yet'),
  ...Object.fromEntries(
    ['networking', 'security', 'telemetry', 'extensions'].map((group) => [
      `*.${group}.istio.io`,
      unlessReported('Ready'),
    ]),
  ),
  ...Object.fromEntries(
    ['ServiceMonitor', 'PodMonitor', 'Probe', 'ScrapeConfig', 'PrometheusRule', 'AlertmanagerConfig'].map(
      (kind) => [`${kind}.monitoring.coreos.com`, unlessReported('Ready')],
    ),
  ),
};

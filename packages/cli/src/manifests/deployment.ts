import type { InstallationTarget } from '@steersman/core';
import type { Description } from '@steersman/core/tooling';
import type { Container, Deployment } from '@steersman/core/kinds';
import { CommandError } from '../errors.ts';
import { securePortOf } from './metrics.ts';

/** The settings of the operator's pods that the user can choose. */
export interface PodOptions {
  readonly image: string;
  readonly replicas: number;
  readonly memory: string;
  readonly environment: Readonly<Record<string, string>>;
  readonly secrets: readonly string[];
}

/** The time that a pod gets beyond the operator's `shutdownTimeout`, to release its Lease and close its connections. */
const EXTRA_GRACE_SECONDS = 10;
/**
 * These are the server's defaults. Written out, they belong to whoever applies the manifests, so a later apply of
 * `Recreate` removes them. Left to the server they would stay, and make that apply invalid.
 */
const ROLLING_UPDATE = { type: 'RollingUpdate', rollingUpdate: { maxSurge: '25%', maxUnavailable: '25%' } };

/**
 * The Lease that the pods agree on. Its default name follows the first controller, so two versions of an operator
 * could each hold their own during an update. The Deployment's name does not change.
 */
export function leaseNameOf({ leases }: Description, target: InstallationTarget): string | undefined {
  return leases && (leases.name ?? target.name);
}

/** The operator's Deployment, which passes the restricted Pod Security level. */
export function deploymentOf(
  description: Description,
  target: InstallationTarget,
  options: PodOptions,
): Deployment {
  const { name, namespace, podLabels: labels } = target;
  const container: Container = {
    name: 'operator',
    image: options.image,
    env: Object.entries(podEnvironment(description, target, options.environment)).map(
      ([variable, value]) => ({
        name: variable,
        // The kubelet expands $(NAME) and turns $$ into $, so a literal $ has to be doubled there.
        value: value.replace(/\$(?=[$(])/g, '$$$$'),
      }),
    ),
    envFrom:
      options.secrets.length > 0
        ? options.secrets.map((secret) => ({ secretRef: { name: secret } }))
        : undefined,
    ...endpointsOf(description),
    // There is no CPU limit, because throttling would delay the renewal of the Lease.
    resources: { requests: { cpu: '50m', memory: options.memory }, limits: { memory: options.memory } },
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
    },
    volumeMounts: [{ name: 'tmp', mountPath: '/tmp' }],
  };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name, namespace, labels },
    spec: {
      replicas: options.replicas,
      // Recreate also keeps apart versions that share no Lease, such as one with shards and one without.
      // But a webhook has to stay reachable.
      strategy: description.ports.length > 0 ? ROLLING_UPDATE : { type: 'Recreate' },
      selector: { matchLabels: labels },
      template: {
        metadata: { labels },
        spec: {
          serviceAccountName: name,
          enableServiceLinks: false,
          terminationGracePeriodSeconds: Math.ceil(description.shutdownTimeout / 1000) + EXTRA_GRACE_SECONDS,
          // runAsUser is left to the image, because OpenShift assigns a user from the namespace's range and refuses any
          // other.
          securityContext: {
            runAsNonRoot: true,
            seccompProfile: { type: 'RuntimeDefault' },
          },
          containers: [container],
          volumes: [{ name: 'tmp', emptyDir: {} }],
        },
      },
    },
  };
}

/**
 * The pods' environment. Even a single replica needs an election, since after an eviction its successor starts before
 * it has stopped.
 */
export function podEnvironment(
  description: Description,
  target: InstallationTarget,
  given: PodOptions['environment'],
): Record<string, string> {
  const leaseName = leaseNameOf(description, target);
  const group = description.leases?.isSharded ? 'STEERSMAN_SHARDING' : 'STEERSMAN_LEADER_ELECTION';
  const ours = {
    OPERATOR_NAME: target.name,
    ...(leaseName && { [group]: 'true', [`${group}_LEASE_NAME`]: leaseName }),
  };
  for (const [name, value] of Object.entries(ours)) {
    if ((given[name] ?? value) === value) continue;
    const reason =
      name === 'OPERATOR_NAME'
        ? 'it is the name of the Deployment; use --name'
        : 'or two pods could work at once';
    throw new CommandError(`${name} must be "${value}": ${reason}. Leave it out of --env.`);
  }
  return { ...ours, ...given };
}

function endpointsOf(description: Description): Partial<Container> {
  const { port, host, secureMetricsPort } = description;
  if (secureMetricsPort === 0)
    throw new CommandError(
      'Prometheus could not find a random port. Leave out the option "secureMetrics.port".',
    );
  const ports = [...description.ports, ...(secureMetricsPort ? [securePortOf(description)] : [])];
  if (port === false) return { ports };
  if (port === 0 || /^(localhost$|127\.|::1$)/.test(host ?? '')) {
    throw new CommandError(
      'The kubelet could not reach the probes: the operator listens on loopback or on a random port. ' +
        'Leave out its options "host" and "port".',
    );
  }
  const probe = (path: string) => ({ httpGet: { path, port: 'http' }, timeoutSeconds: 5 });
  return {
    ports: [{ name: 'http', containerPort: port }, ...ports],
    livenessProbe: { ...probe('/healthz'), periodSeconds: 10, failureThreshold: 6 },
    readinessProbe: { ...probe('/readyz'), periodSeconds: 5 },
  };
}

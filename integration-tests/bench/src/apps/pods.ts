import { createHash } from 'node:crypto';
import type { Pod } from '@steersman/core/kinds';

const CONTAINERS = ['server', 'proxy'];
const STARTED = '2026-01-01T00:00:00Z';

/** Hex digits that differ for each text. Real Pods are full of such ids, which do not compress. */
const idOf = (text: string): string => createHash('sha256').update(text).digest('hex');

const imageOf = (app: string, container: string): string => `example.com/${app}/${container}:1.4.2`;

/** The spec of a Pod as a Deployment would make it: two containers, with environment, probes and resources. */
export function podSpec(app: string): NonNullable<Pod['spec']> {
  return {
    containers: CONTAINERS.map((name, index) => ({
      name,
      image: imageOf(app, name),
      ports: [{ name, containerPort: 8080 + index }],
      env: [
        { name: 'SERVICE_NAME', value: app },
        { name: 'LOG_LEVEL', value: 'info' },
        { name: 'RELEASE', value: idOf(app).slice(0, 12) },
        { name: 'POD_IP', valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } },
      ],
      readinessProbe: { httpGet: { path: '/readyz', port: name } },
      livenessProbe: { httpGet: { path: '/livez', port: name } },
      resources: { requests: { cpu: '100m', memory: '128Mi' }, limits: { memory: '256Mi' } },
    })),
  };
}

/** The status that a kubelet would report for the Pod with this number. */
export function podStatus(app: string, number: number, ready: boolean): NonNullable<Pod['status']> {
  const condition = (type: string, holds: boolean) => ({
    type,
    status: holds ? 'True' : 'False',
    lastTransitionTime: STARTED,
  });
  return {
    phase: 'Running',
    hostIP: `10.0.0.${1 + (number % 200)}`,
    podIP: `10.1.${(number >> 8) & 255}.${number & 255}`,
    startTime: STARTED,
    conditions: [
      condition('PodScheduled', true),
      condition('Initialized', true),
      condition('ContainersReady', ready),
      condition('Ready', ready),
    ],
    containerStatuses: CONTAINERS.map((name) => ({
      name,
      ready,
      started: true,
      restartCount: 0,
      image: imageOf(app, name),
      imageID: `example.com/${app}/${name}@sha256:${idOf(`${app}/${name}`)}`,
      containerID: `containerd://${idOf(`${number}/${name}`)}`,
      state: { running: { startedAt: STARTED } },
    })),
  };
}

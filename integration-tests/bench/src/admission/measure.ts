import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { KubernetesClient } from '@steersman/core';
import { MutatingWebhookConfiguration, Pod, ValidatingWebhookConfiguration } from '@steersman/core/kinds';
import { eventually, freePort, Sandbox, TestCluster } from '@steersman/testing';
import { generate } from 'selfsigned';
import { Pool } from 'undici';
import { kubernetesVersion } from '../api-server.ts';
import { OperatorProcess } from '../operator-process.ts';
import type { Program } from '../sides.ts';
import { quantile } from '../statistics.ts';

/** Below the 25 idle connections that the API server keeps, so that handshakes are not what is measured. */
const IN_FLIGHT = 16;
/** The API server spends far more on a request than a webhook does. */
const DIRECT_PER_CREATE = 10;
const ROLES = { mutate: MutatingWebhookConfiguration, validate: ValidatingWebhookConfiguration };
const pathOf = (role: string): string => `/${role}/${role}.pods.v1`;

function createPod(client: KubernetesClient, hostNetwork = false): Promise<Pod> {
  const env = Array.from({ length: 10 }, (_, index) => ({ name: `SETTING_${index}`, value: 'x'.repeat(32) }));
  const containers = ['web', 'sidecar'].map((name) => ({ name, image: 'nginx:1.27', env }));
  return client.create(
    Pod,
    { metadata: { name: 'web' }, spec: { hostNetwork, containers } },
    { dryRun: true },
  );
}

/** One side's mutating and validating Pod webhooks, on a control plane of its own. Each figure is under its title. */
export async function measureAdmission(program: Program, creates: number, label: string) {
  const cluster = await TestCluster.start({ garbageCollector: false });
  const sandbox = await Sandbox.create('admission');
  try {
    const port = await freePort();
    const origin = `https://127.0.0.1:${port}`;
    const ca = await writeCertificate(sandbox.folder);
    const unchanged = await createPod(cluster.client);
    await configure(cluster.client, origin, ca);
    // Ours then runs as in a pod, where it changes no configuration.
    const inPod = { OPERATOR_NAME: 'bench', KUBERNETES_SERVICE_HOST: '127.0.0.1' };
    const env = { ...inPod, WEBHOOK_PORT: String(port), CERTIFICATE_FOLDER: sandbox.folder };
    const side = { ...program, env, portVariable: undefined };
    const figures = await OperatorProcess.during(side, label, cluster.kubeConfigPath, async (operator) => {
      await eventually(() =>
        assert.rejects(createPod(cluster.client, true), /spec\.hostNetwork.*is not allowed/),
      );
      const create = async () =>
        assert.equal((await createPod(cluster.client)).metadata.labels?.checked, 'yes');
      const viaServer = await load(creates, create);
      const before = await operator.usageOnceIdle();
      const direct = await loadDirectly(origin, ca, unchanged, creates * DIRECT_PER_CREATE);
      const after = await operator.usageOnceIdle();
      return {
        'Through the API server: creates per s': viaServer.perSecond,
        'Through the API server: p99 ms': viaServer.p99,
        'Direct: reviews per s': direct.perSecond,
        'Direct: p99 ms': direct.p99,
        'Direct: CPU µs per review': ((after.cpuSeconds - before.cpuSeconds) * 1e6) / direct.sent,
        'Peak MB': after.peakMegabytes,
      };
    });
    return { figures, kubernetes: await kubernetesVersion(cluster) };
  } finally {
    await Promise.all([cluster.stop(), sandbox.close()]);
  }
}

async function writeCertificate(folder: string): Promise<string> {
  const { cert, private: key } = await generate([{ name: 'commonName', value: 'bench' }], {
    keyType: 'ec',
    algorithm: 'sha256',
    extensions: [{ name: 'subjectAltName', altNames: [{ type: 7, ip: '127.0.0.1' }] }],
  });
  writeFileSync(join(folder, 'tls.crt'), cert);
  writeFileSync(join(folder, 'tls.key'), key);
  return cert;
}

async function configure(client: KubernetesClient, origin: string, ca: string): Promise<void> {
  for (const [role, type] of Object.entries(ROLES)) {
    const webhook = {
      name: `${role}.bench.example.com`,
      clientConfig: { url: origin + pathOf(role), caBundle: btoa(ca) },
      rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['pods'], operations: ['CREATE'] }],
      sideEffects: 'None',
      admissionReviewVersions: ['v1'],
    };
    await client.create(type as typeof ValidatingWebhookConfiguration, {
      metadata: { name: 'bench' },
      webhooks: [webhook],
    });
  }
}

/** Sends what the API server would, to the two webhooks in turn. */
async function loadDirectly(origin: string, ca: string, object: Pod, count: number) {
  const request = {
    uid: '0b0e1c3e-5d52-4a53-9c0c-7f5d0e6a2b11',
    kind: { group: '', version: 'v1', kind: 'Pod' },
    resource: { group: '', version: 'v1', resource: 'pods' },
    name: 'web',
    namespace: 'default',
    operation: 'CREATE',
    userInfo: { username: 'admin', groups: ['system:masters', 'system:authenticated'] },
    object,
    oldObject: null,
    dryRun: true,
  };
  const body = Buffer.from(
    JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request }),
  );
  const headers = { 'content-type': 'application/json' };
  const pool = new Pool(origin, { connect: { ca }, connections: IN_FLIGHT });
  try {
    return await load(count, async (index) => {
      const role = index % 2 === 0 ? 'mutate' : 'validate';
      const answer = await pool.request({ method: 'POST', path: pathOf(role), headers, body });
      const { response } = (await answer.body.json()) as { response: { allowed: boolean; patch?: string } };
      assert.ok(response.allowed && atob(response.patch ?? '').includes('checked') === (role === 'mutate'));
    });
  } finally {
    await pool.close();
  }
}

/** Times `count` calls, after a tenth as many that open the connections. */
async function load(count: number, call: (index: number) => Promise<void>) {
  const send = async (length: number): Promise<number[]> => {
    const times: number[] = [];
    const queue = Array.from({ length }).keys();
    const work = async (): Promise<void> => {
      for (const index of queue) {
        const started = performance.now();
        await call(index);
        times.push(performance.now() - started);
      }
    };
    await Promise.all(Array.from({ length: IN_FLIGHT }, work));
    return times;
  };
  const warmUp = await send(Math.ceil(count / 10));
  const started = performance.now();
  const times = await send(count);
  const perSecond = (count * 1000) / (performance.now() - started);
  return { perSecond, p99: quantile(times, 0.99), sent: warmUp.length + count };
}

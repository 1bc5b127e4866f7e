import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { get } from 'node:https';
import { PassThrough, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { describe, expect, test } from '@jest/globals';
import { CoreV1Api, Exec, type V1Status } from '@kubernetes/client-node';
import {
  getCondition,
  isConditionTrue,
  isReady,
  type KubernetesObject,
  type ResourceType,
} from '@steersman/core';
import {
  CronJob,
  DaemonSet,
  Deployment,
  EndpointSlice,
  Job,
  Node,
  PersistentVolume,
  PersistentVolumeClaim,
  Pod,
  PodDisruptionBudget,
  Secret,
  Service,
  StatefulSet,
  StorageClass,
} from '@steersman/core/kinds';
import { TestCluster } from '../cluster/test-cluster.ts';
import { useTestCluster } from '../jest/use-test-cluster.ts';
import { eventually, waitFor } from '../wait-for.ts';
import { claimSpec, evict, labels, metadata, podSpec, readyPod, workloadSpec } from './nodes.fixture.ts';

const env = useTestCluster({ nodes: 3 });

function until<T extends KubernetesObject>(
  type: ResourceType<T>,
  check: (object: T) => unknown,
  name = 'app',
) {
  return waitFor(
    () => env.client.get(type, name),
    (object) => Boolean(check(object)),
  );
}
const ready = <T extends KubernetesObject>(type: ResourceType<T>) =>
  until(type, (object) => isReady(object).met);
const gone = (type: ResourceType, name = 'app') => until(type, (object) => !object, name);
const main = (pod: Pod) => pod.status?.containerStatuses?.[0];
const waiting = (reason: string) => until(Pod, (pod) => main(pod)?.state?.waiting?.reason === reason);

describe('workloads', () => {
  test('a Deployment gets Pods with addresses, and its rollout stops at an image that cannot be pulled', async () => {
    const { client } = env;
    await client.create(Service, { metadata, spec: { selector: labels, ports: [{ port: 80 }] } });
    await client.create(Deployment, { metadata, spec: { ...workloadSpec(), replicas: 2 } });
    await ready(Deployment);
    const addresses = (await client.list(Pod)).map(({ status }) => status?.podIP);
    expect(new Set(addresses).size).toBe(2);
    await eventually(async () => {
      const endpoints = (await client.list(EndpointSlice)).flatMap((slice) => slice.endpoints);
      expect(new Set(endpoints.flatMap((each) => each.addresses))).toEqual(new Set(addresses));
    });

    const pull = env.simulatePods({ image: 'app:2' }, { state: 'ImagePullBackOff' });
    await client.patch(Deployment, 'app', { spec: workloadSpec('app:2') });
    await waitFor(async () =>
      (await client.list(Pod)).some((pod) => main(pod)?.state?.waiting?.reason === 'ImagePullBackOff'),
    );
    const stuck = await until(Deployment, ({ status }) => status?.replicas === 3);
    expect(stuck.status).toMatchObject({ updatedReplicas: 1, readyReplicas: 2 });

    pull();
    await eventually(async () =>
      expect((await client.list(Pod)).map((pod) => main(pod)?.image)).toEqual(['app:2', 'app:2']),
    );
  });

  test('a DaemonSet has a Pod on each node', async () => {
    await env.client.create(DaemonSet, { metadata, spec: workloadSpec() });
    await until(DaemonSet, ({ status }) => status?.numberReady === 3);
    const nodes = (await env.client.list(Pod)).map(({ spec }) => spec?.nodeName);
    expect(new Set(nodes)).toEqual(new Set(env.cluster.nodeNames));
  });

  test('Jobs complete, expire, and fail under either restart policy', async () => {
    const { client } = env;
    const job = (name: string, restartPolicy: string, more: object) =>
      client.create(Job, {
        metadata: { name },
        spec: { template: { spec: { ...podSpec(name), restartPolicy } }, ...more },
      });
    env.simulatePods((pod) => pod.metadata.name.startsWith('bad'), { state: 'Crashing', exitCode: 3 });
    await job('good', 'Never', { completions: 2, parallelism: 2 });
    await job('expiring', 'Never', { ttlSecondsAfterFinished: 0 });
    // With the controller's own backoff, three failures would take 30 s.
    await job('bad-replaced', 'Never', { backoffLimit: 2 });
    await job('bad-restarted', 'OnFailure', { backoffLimit: 2 });

    expect((await until(Job, (j) => isConditionTrue(j, 'Complete'), 'good')).status?.succeeded).toBe(2);
    await gone(Job, 'expiring');
    for (const name of ['bad-replaced', 'bad-restarted']) {
      const failed = await until(Job, (j) => isConditionTrue(j, 'Failed'), name);
      expect(getCondition(failed, 'Failed')?.reason).toBe('BackoffLimitExceeded');
    }
    const pods = await client.list(Pod, { labelSelector: 'job-name=bad-replaced' });
    expect(pods.map((pod) => main(pod)?.state?.terminated?.exitCode)).toEqual([3, 3, 3]);
  });

  test('a CronJob that is due starts a Job', async () => {
    const jobTemplate = { spec: { template: { spec: { ...podSpec(), restartPolicy: 'Never' } } } };
    await env.client.create(CronJob, { metadata, spec: { schedule: '* * * * *', jobTemplate } });
    const lastScheduleTime = new Date(Date.now() - 120_000).toISOString();
    await env.client.patch(CronJob, 'app', { status: { lastScheduleTime } }, { subresource: 'status' });
    expect(await waitFor(async () => (await env.client.list(Job))[0])).toMatchObject({
      metadata: { ownerReferences: [{ kind: 'CronJob' }] },
    });
  });
});

describe('a Pod', () => {
  test('turns unready, crashes, recovers, restarts for a new image, and ends', async () => {
    await env.client.create(Pod, {
      metadata,
      spec: { ...podSpec(), initContainers: [{ name: 'init', image: 'i' }] },
    });
    const { status } = await readyPod(env.client);

    const recover = env.simulatePods({ name: 'app' }, { state: 'NotReady' });
    expect((await until(Pod, (pod) => !isConditionTrue(pod, 'Ready'))).status?.phase).toBe('Running');
    const stopCrashing = env.simulatePods({}, { state: 'Crashing', exitCode: 137 });
    const crashed = await until(Pod, (pod) => main(pod)!.restartCount >= 2);
    expect(main(crashed)).toMatchObject({
      state: { waiting: { reason: 'CrashLoopBackOff' } },
      lastState: { terminated: { exitCode: 137, reason: 'OOMKilled' } },
    });
    stopCrashing();
    recover();
    const recovered = await readyPod(env.client);
    expect(recovered.status?.podIP).toBe(status?.podIP);

    await env.client.patch(Pod, 'app', { spec: podSpec('app:2') }, { strategic: true });
    const updated = await until(Pod, (pod) => main(pod)?.image === 'app:2');
    expect(main(updated)?.restartCount).toBe(main(recovered)!.restartCount + 1);
    await env.client.delete(Pod, 'app');
    await gone(Pod);
  });

  test('waits for its Secret, the key in it, its init container and its readiness gate', async () => {
    const variables = [{ name: 'P', valueFrom: { secretKeyRef: { name: 'app', key: 'password' } } }];
    const initialize = env.simulatePods({ container: 'init' }, { state: 'NotReady' });
    await env.client.create(Pod, {
      metadata,
      spec: {
        initContainers: [{ name: 'init', image: 'i' }],
        containers: [{ name: 'main', image: 'i', env: variables }],
        readinessGates: [{ conditionType: 'example.com/gate' }],
      },
    });
    expect((await waiting('PodInitializing')).status?.phase).toBe('Pending');
    initialize();
    expect(main(await waiting('CreateContainerConfigError'))?.state?.waiting?.message).toBe(
      'secret "app" not found',
    );
    await env.client.create(Secret, { metadata });
    await until(Pod, (pod) => main(pod)?.state?.waiting?.message?.includes('key password'));
    await env.client.patch(Secret, 'app', { stringData: { password: 'p' } });
    await until(Pod, (pod) => getCondition(pod, 'Ready')?.reason === 'ReadinessGatesNotReady');
    const conditions = [{ type: 'example.com/gate', status: 'True' }];
    await env.client.patch(
      Pod,
      'app',
      { status: { conditions } },
      { subresource: 'status', strategic: true },
    );
    await readyPod(env.client);
  });

  test('gives its logs and answers commands, to kubectl and to client-node, also through the fault proxy', async () => {
    const { namespace, cluster } = env;
    const kubectl = (...words: string[]) =>
      promisify(execFile)(cluster.kubectlPath!, [
        '--kubeconfig',
        cluster.kubeConfigPath,
        '-n',
        namespace,
        ...words,
      ]);
    await env.client.create(Pod, { metadata, spec: podSpec() });
    await readyPod(env.client);
    await expect(kubectl('exec', 'app', '--', 'psql')).rejects.toMatchObject({
      code: 127,
      stderr: expect.stringContaining('simulatePods'),
    });

    env.simulatePods({}, { logs: ({ container }) => `one\ntwo\n${container} é\n` });
    env.simulatePods(
      {},
      {
        exec: async ({ command, stdin }) => ({
          stdout: `${command.join('|')}<${await text(stdin)}`,
          stderr: 'late',
          exitCode: 2,
        }),
      },
    );
    expect((await kubectl('logs', 'app', '--tail=2')).stdout).toBe('two\nmain é\n');
    await expect(kubectl('logs', 'app', '--previous')).rejects.toThrow('previous terminated container');

    const proxy = await env.startProxy();
    const api = proxy.kubeConfig.makeApiClient(CoreV1Api);
    expect(await api.readNamespacedPodLog({ namespace, name: 'app', limitBytes: 3 })).toBe('one');
    const exec = async () => {
      const [stdout, stderr] = [new PassThrough(), new PassThrough()];
      const { causes } = await new Promise<NonNullable<V1Status['details']>>((resolve, reject) => {
        const [command, stdin] = [['psql', '-c', 'a & b'], Readable.from(['input'])];
        new Exec(proxy.kubeConfig)
          .exec(namespace, 'app', 'main', command, stdout, stderr, stdin, false, (end) =>
            resolve(end.details!),
          )
          .catch((event) => reject(new Error(event.message)));
      });
      return [String(stdout.read()), String(stderr.read()), causes?.[0]?.message];
    };
    proxy.respond({ subresource: 'exec' }, { status: 503 }, { times: 1 });
    await expect(exec()).rejects.toThrow('503');
    expect(await exec()).toEqual(['psql|-c|a & b<input', 'late', '2']);
    expect(proxy.requests({ subresource: 'exec' }).map(({ status }) => status)).toEqual([503, 101]);
  });
});

test('evictions obey a budget', async () => {
  const { client } = env;
  await client.create(StatefulSet, { metadata, spec: { ...workloadSpec(), replicas: 2 } });
  await client.create(PodDisruptionBudget, {
    metadata,
    spec: { maxUnavailable: 1, selector: { matchLabels: labels } },
  });
  await ready(StatefulSet);
  await until(PodDisruptionBudget, ({ status }) => status?.disruptionsAllowed === 1);
  const { uid } = (await readyPod(client, 'app-1')).metadata;

  const start = env.simulatePods((pod) => pod.metadata.name === 'app-1' && pod.metadata.uid !== uid, {
    state: 'ContainerCreating',
  });
  await evict(client, 'app-1');
  await expect(evict(client, 'app-0')).rejects.toMatchObject({ code: 429 });
  start();
  await eventually(() => evict(client, 'app-0'));
});

test('a lost node: a Deployment moves, and a StatefulSet waits for the node to come back', async () => {
  const { client } = env;
  await client.create(StatefulSet, { metadata, spec: workloadSpec() });
  const before = await readyPod(client, 'app-0');
  const node = before.spec!.nodeName!;
  const onNode = { matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'In', values: [node] }] };
  const affinity = {
    nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference: onNode }] },
  };
  const web = { app: 'web' };
  const template = { metadata: { labels: web }, spec: { ...podSpec(), affinity } };
  await client.create(Deployment, { metadata, spec: { selector: { matchLabels: web }, template } });
  await ready(Deployment);

  await env.loseNode(node);
  await until(Pod, (pod) => pod.metadata.deletionTimestamp && !isConditionTrue(pod, 'Ready'), 'app-0');
  await waitFor(
    () => client.list(Pod, { labelSelector: 'app=web' }),
    (pods) => pods.length === 2 && pods.some((pod) => pod.spec?.nodeName !== node && isReady(pod).met),
  );
  expect((await client.get(Pod, 'app-0'))?.metadata.uid).toBe(before.metadata.uid);
  await client.delete(Node, node);
  await env.cluster.restoreNode(node);
  expect(isConditionTrue((await client.get(Node, node))!, 'Ready')).toBe(true);
  await until(Pod, (pod) => pod.metadata.uid !== before.metadata.uid && isReady(pod).met, 'app-0');
});

describe('a claim', () => {
  const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'app' } }];

  test('is bound, grows when the test lets it, is protected while in use, and takes its volume along', async () => {
    const { client } = env;
    await client.create(PersistentVolumeClaim, { metadata, spec: claimSpec });
    await client.create(Pod, { metadata, spec: { ...podSpec(), volumes } });
    await readyPod(client);
    await until(PersistentVolumeClaim, ({ status }) => status?.phase === 'Bound');

    const release = env.holdVolumes();
    await client.patch(PersistentVolumeClaim, 'app', {
      spec: { resources: { requests: { storage: '2Gi' } } },
    });
    const growing = await until(PersistentVolumeClaim, (claim) => isConditionTrue(claim, 'Resizing'));
    expect(growing.status?.capacity).toEqual({ storage: '1Gi' });
    release();
    const grown = await until(PersistentVolumeClaim, ({ status }) => status?.capacity?.['storage'] === '2Gi');
    expect(getCondition(grown, 'Resizing')).toBeUndefined();
    const volume = grown.spec!.volumeName!;
    expect((await client.get(PersistentVolume, volume))?.spec?.capacity).toEqual({ storage: '2Gi' });

    expect(await client.delete(PersistentVolumeClaim, 'app')).toBe('terminating');
    await client.delete(Pod, 'app');
    await gone(PersistentVolume, volume);
  });

  test("of a class that waits for a consumer gets a volume on that Pod's node, which can be retained", async () => {
    const { client, namespace: storageClassName } = env;
    await client.create(StorageClass, {
      metadata: { name: storageClassName },
      provisioner: 'disks.example.com',
      volumeBindingMode: 'WaitForFirstConsumer',
      reclaimPolicy: 'Retain',
    });
    await client.create(PersistentVolumeClaim, { metadata, spec: { ...claimSpec, storageClassName } });
    await client.create(Pod, { metadata, spec: { ...podSpec(), volumes } });
    const { spec } = await readyPod(client);
    const name = (await client.get(PersistentVolumeClaim, 'app'))!.spec!.volumeName!;
    await Promise.all([client.delete(Pod, 'app'), client.delete(PersistentVolumeClaim, 'app')]);
    const volume = await until(PersistentVolume, ({ status }) => status?.phase === 'Released', name);
    expect(volume.spec?.nodeAffinity?.required?.nodeSelectorTerms[0]?.matchExpressions?.[0]?.values).toEqual([
      spec?.nodeName,
    ]);
    expect(volume.spec?.persistentVolumeReclaimPolicy).toBe('Retain');
  });
});

test('the kubelet answers nobody but the API server', async () => {
  const { addresses, daemonEndpoints } = (await env.client.get(Node, 'node-1'))!.status!;
  expect(addresses).toContainEqual({ type: 'InternalIP', address: '127.0.0.1' });
  const ca = Buffer.from(env.kubeConfig.getCurrentCluster()!.caData!, 'base64');
  const request = get({ host: '127.0.0.1', port: daemonEndpoints?.kubeletEndpoint?.Port, ca });
  await expect(once(request, 'response')).rejects.toMatchObject({
    code: expect.stringMatching(/ECONNRESET|EPIPE/),
  });
});

test('mistakes are refused with their remedy', async () => {
  expect(() => env.simulatePods({ label: labels } as never, {})).toThrow('has no "label"; use');
  expect(() => env.simulatePods('app' as never, {})).toThrow('use an object');
  expect(() => env.simulatePods({}, { state: 'Failed' as never })).toThrow('none of Ready, NotReady');
  expect(() => env.simulatePods({}, { exitCode: 0 })).toThrow("state: 'Completed'");
  await expect(env.loseNode('node-4')).rejects.toThrow('use one of node-1, node-2, node-3');
  await expect(env.cluster.markReady(Deployment, metadata)).rejects.toThrow('simulatePods');
  await expect(TestCluster.start({ nodes: true as never })).rejects.toThrow('use a whole number');
  const attached = TestCluster.attach(env.cluster.handle);
  env.defer(() => attached.stop());
  expect(() => attached.simulatePods({}, {})).toThrow('useTestCluster({ nodes: 3 })');
});

test('a function of the test that throws fails the stop of the cluster', async () => {
  const cluster = await TestCluster.start({ nodes: 1, garbageCollector: false });
  env.defer(() => cluster.stop().catch(() => {}));
  await cluster.client.create(Pod, { metadata, spec: podSpec() });
  await readyPod(cluster.client);
  cluster.simulatePods({}, { logs: () => Promise.reject(new Error('unexpected request')) });
  const read = cluster.kubeConfig
    .makeApiClient(CoreV1Api)
    .readNamespacedPodLog({ namespace: 'default', name: 'app' });
  await expect(read).rejects.toThrow('unexpected request');
  await expect(cluster.stop()).rejects.toThrow('The logs function of simulatePods threw');
});

test('everything goes on after a restart of the API server', async () => {
  await env.cluster.restartApiServer();
  await env.client.create(Deployment, { metadata, spec: workloadSpec() });
  expect((await ready(Deployment)).status?.readyReplicas).toBe(1);
});

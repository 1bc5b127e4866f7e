import { execFile } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer, type AddressInfo } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { KubeConfig } from '@kubernetes/client-node';
import { Service, ServiceAccount } from '@steersman/core/kinds';
import { freePort, type TestCluster } from '@steersman/testing';
import type { WebhooksOptions } from '@steersman/webhooks';
import { captureLog } from '../support/log.fixture.ts';
import { managerOf } from '../support/manager.fixture.ts';
import { poolOperator } from './operator.fixture.ts';

export const NAME = 'pools';
export const NAMESPACE = 'pools-system';
export const HOST = `pools-webhooks.${NAMESPACE}.svc`;

const run = promisify(execFile);
const fileAt = (path: string) => fileURLToPath(new URL(path, import.meta.url));

/**
 * The operator as `steersman manifests` installs it, with what a cluster without nodes lacks: replicas in place of
 * pods, and a balancer that, like a Service, leads each connection to the next ready one.
 */
export async function deploy(cluster: TestCluster) {
  const endpoints = new Set<{ port: number; isReady(): boolean }>();
  let turn = 0;
  const balancer = createServer({ noDelay: true }, (incoming) => {
    const ready = [...endpoints].filter((endpoint) => endpoint.isReady());
    const target = ready[turn++ % ready.length];
    if (!target) return void incoming.destroy();
    const outgoing = connect({ port: target.port, host: '127.0.0.1', noDelay: true });
    outgoing.on('error', () => incoming.destroy());
    incoming.on('error', () => outgoing.destroy());
    incoming.pipe(outgoing).pipe(incoming);
  });
  await once(balancer.listen(0, '127.0.0.1').unref(), 'listening');

  const { stdout: manifests } = await run(
    process.execPath,
    [
      fileAt('../../packages/cli/bin/steersman.js'),
      'manifests',
      fileAt('operator.fixture.ts'),
      '--name',
      NAME,
    ],
    { env: { ...process.env, SERVICE_PORT: String((balancer.address() as AddressInfo).port) } },
  );
  /** Hands the manifests to kubectl, all but the Service, which has to go on leading to the balancer. */
  const kubectl = async (words: string[], withService = false) => {
    const running = run(cluster.kubectlPath!, ['--kubeconfig', cluster.kubeConfigPath, ...words, '-f', '-']);
    const documents = manifests
      .split(/^---$/m)
      .filter((text) => withService || !/^kind: Service$/m.test(text));
    running.child.stdin!.end(documents.join('---'));
    return running;
  };
  const { stderr: warnings } = await kubectl(['apply', '--server-side', '--force-conflicts'], true);
  const client = cluster.client.inNamespace(NAMESPACE);
  const service = (await client.get(Service, 'pools-webhooks'))!;
  await client.delete(Service, service);
  const spec = { type: 'ExternalName', externalName: '127.0.0.1' };
  await client.create(Service, { metadata: { name: service.metadata.name }, spec });

  const request = { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest', spec: {} };
  const { status } = await client.createSubresource<any>(ServiceAccount, NAME, 'token', request);
  const kubeConfig = new KubeConfig();
  const server = cluster.kubeConfig.getCurrentCluster()!;
  kubeConfig.loadFromOptions({
    clusters: [server],
    users: [{ name: NAME, token: status.token }],
    contexts: [{ name: NAME, cluster: server.name, user: NAME, namespace: NAMESPACE }],
    currentContext: NAME,
  });

  async function replica(options: WebhooksOptions = {}) {
    const port = await freePort();
    const log = captureLog();
    const operator = poolOperator(
      { kubeConfig, logger: log.logger, leaderElection: { leaseName: NAME } },
      { port, host: '127.0.0.1', shutdownDelay: 0, ...options },
    );
    const endpoint = { port, isReady: () => managerOf(operator).readinessProblems().length === 0 };
    return {
      ...endpoint,
      log,
      start: () => (endpoints.add(endpoint), operator.start()),
      stop: () => (endpoints.delete(endpoint), operator.stop()),
    };
  }
  return { client, service, warnings, kubectl, replica, close: () => void balancer.close() };
}

/** The fingerprint of the certificate that a new connection is shown. It rejects unless the bundle vouches for it. */
export async function shownAt(port: number, ca: string): Promise<string> {
  const socket = connectTls({ host: '127.0.0.1', port, servername: HOST, ca });
  try {
    await once(socket, 'secureConnect');
    return socket.getPeerCertificate().fingerprint256;
  } finally {
    socket.destroy();
  }
}

export const fingerprintOf = (cert: string) => new X509Certificate(cert).fingerprint256;

import { generateKeyPairSync } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Agent, request } from 'undici';
import { freePort } from '../process/free-port.ts';
import { Sandbox } from '../process/sandbox.ts';
import type { SupervisedProcess } from '../process/supervised-process.ts';
import { findKubernetesPrograms, type KubernetesPrograms } from '../programs/kubernetes-programs.ts';
import { isBefore, supportsStreamingLists, versionOf } from '../programs/versions.ts';
import {
  createLoopbackCertificate,
  createToken,
  loopbackAccess,
  writeKubeConfig,
  type Certificate,
} from './credentials.ts';

/** How to run a local control plane. */
export interface ControlPlaneOptions {
  /** Such as `'1.33'` or `'1.33.4'`. Default: `STEERSMAN_TEST_KUBERNETES_VERSION`, any that is found, or 1.34. */
  kubernetesVersion?: string;
  /** More flags for kube-apiserver, each as `'--name=value'`. One that is set already is replaced. */
  apiServerFlags?: readonly string[];
  /** Admission plugins to enable beside the default ones, such as `'OwnerReferencesPermissionEnforcement'`. */
  admissionPlugins?: readonly string[];
  /** `false` leaves out the garbage collector: owned objects and deleted namespaces then stay. */
  garbageCollector?: boolean;
  /** How many nodes to simulate. With any, Kubernetes' own workload controllers and its scheduler run. Default: 0. */
  nodes?: number;
  /** Takes the progress of a first installation, line by line. Default: stderr. */
  onProgress?: (line: string) => void;
}

const START_ATTEMPTS = 3;
const MAX_NODES = 1000;

/** The short names of controllers are the ones that every version knows. */
const WORKLOAD_CONTROLLERS = [
  ['deployment', 'replicaset', 'replicationcontroller', 'statefulset', 'daemonset'],
  [
    'job',
    'cronjob',
    'ttl-after-finished',
    'disruption',
    'nodelifecycle',
    'podgc',
    'endpoint',
    'endpointslice',
  ],
  [
    'persistentvolume-binder',
    'persistentvolume-expander',
    'ephemeral-volume',
    'pvc-protection',
    'pv-protection',
  ],
].flat();

/** The API server's flags for simulated nodes. It and the kubelet know each other by the one certificate. */
const NODE_FLAGS = [
  '--kubelet-preferred-address-types=InternalIP',
  '--kubelet-certificate-authority=authority.crt',
  '--kubelet-client-certificate=serving.crt',
  '--kubelet-client-key=serving.key',
  // The default is five minutes, which no test would wait for the Pods of a lost node to be evicted.
  '--default-unreachable-toleration-seconds=1',
];

function flagName(flag: string): string {
  return flag.replace(/=.*/s, '');
}

/** The API server's feature gates that have to be off with these versions. Kubernetes 1.38 locks both of them. */
export function featureGateFlags(etcd: string, server: string, { nodes }: ControlPlaneOptions): string[] {
  const off = [];
  // From 1.32 the API server serves a watch that names no resourceVersion as a streaming list. With an old etcd, such
  // as conda-forge's, that watch fails with a 504. A server that locks the gate is never given such an etcd.
  if (!supportsStreamingLists(etcd) && !isBefore(server, '1.32')) off.push('WatchList');
  // From 1.30 it turns the WebSocket of an exec into SPDY, which the simulated kubelet does not speak.
  // From 1.36 it leaves the WebSocket alone if the node declares that it speaks that.
  if (nodes && !isBefore(server, '1.30') && isBefore(server, '1.36'))
    off.push('TranslateStreamCloseWebsocketRequests');
  return off.map((gate) => `--feature-gates=${gate}=false`);
}

/** The processes of a local cluster. */
export class ControlPlane {
  readonly programs: KubernetesPrograms;
  readonly kubeConfigPath: string;
  readonly certificate: Certificate;
  readonly #sandbox: Sandbox;
  readonly #options: ControlPlaneOptions;
  readonly #token = createToken();
  readonly #ports: { etcd: number; peer: number; api: number };
  #apiServer: SupervisedProcess | undefined;
  #garbageCollector: SupervisedProcess | undefined;
  #scheduler: SupervisedProcess | undefined;
  #workloadControllers: SupervisedProcess | undefined;
  #changes: Promise<unknown> = Promise.resolve();

  private constructor(
    sandbox: Sandbox,
    programs: KubernetesPrograms,
    options: ControlPlaneOptions,
    certificate: Certificate,
    ports: { etcd: number; peer: number; api: number },
  ) {
    this.programs = programs;
    this.#sandbox = sandbox;
    this.#options = options;
    this.certificate = certificate;
    this.#ports = ports;
    const access = loopbackAccess(ports.api, certificate, this.#token);
    this.kubeConfigPath = writeKubeConfig(sandbox.folder, access).path;
  }

  /** Starts etcd and the API server. If that fails, nothing is left. */
  static async start(options: ControlPlaneOptions): Promise<ControlPlane> {
    const malformed = options.apiServerFlags?.find((flag) => !flag.startsWith('-'));
    if (malformed !== undefined) {
      throw new TypeError(`apiServerFlags: "${malformed}" is not a flag; write each as one '--name=value'.`);
    }
    const { nodes = 0 } = options;
    if (!Number.isInteger(nodes) || nodes < 0 || nodes > MAX_NODES)
      throw new TypeError(
        `nodes: ${JSON.stringify(nodes)} is not a valid number of nodes; use a whole number up to ${MAX_NODES}.`,
      );
    const programs = await findKubernetesPrograms({
      version: options.kubernetesVersion,
      controllerManager: (options.garbageCollector ?? true) || nodes > 0,
      scheduler: nodes > 0,
      onProgress: options.onProgress,
    });
    const [certificate, etcdVersion] = await Promise.all([
      createLoopbackCertificate(),
      versionOf(programs.etcd),
    ]);
    const flags = featureGateFlags(etcdVersion, programs.version, options);
    // Repeated feature gates add up, and the last word on each is the caller's.
    options = { ...options, apiServerFlags: [...flags, ...(options.apiServerFlags ?? [])] };
    for (let attempt = 1; ; attempt++) {
      const ports = { etcd: await freePort(), peer: await freePort(), api: await freePort() };
      const sandbox = await Sandbox.create('cluster');
      try {
        const plane = new ControlPlane(sandbox, programs, options, certificate, ports);
        plane.#writeCredentials();
        await plane.#startEtcd();
        await plane.#startApiServer();
        plane.#startWorkloadPrograms();
        return plane;
      } catch (error) {
        await sandbox.close();
        // Another process can take a port between the test for it and its use.
        if (attempt === START_ATTEMPTS || !String(error).includes('address already in use')) throw error;
      }
    }
  }

  /** Kills the API server, runs `whileDown`, and starts it again on the same port and data. */
  restartApiServer(whileDown?: () => unknown): Promise<void> {
    return this.#inTurn(async () => {
      const hadGarbageCollector = this.#garbageCollector !== undefined;
      // Left running, the server's clients would back off for many seconds.
      const programs = [this.#apiServer, this.#garbageCollector, this.#scheduler, this.#workloadControllers];
      await Promise.all(programs.map(async (program) => program?.stop()));
      try {
        await whileDown?.();
      } finally {
        await this.#startApiServer();
        if (hadGarbageCollector) this.#startGarbageCollector();
        this.#startWorkloadPrograms();
      }
    });
  }

  /** Starts the garbage collector and the namespace controller anew. */
  restartGarbageCollector(): Promise<void> {
    return this.#inTurn(async () => {
      await this.#garbageCollector?.stop();
      this.#startGarbageCollector();
    });
  }

  /** Polls a probe for each program that `nodes` adds. If one has ended, it fails with that program's output. */
  async waitForWorkloadPrograms(probes: Record<'scheduler' | 'controllers', () => unknown>): Promise<void> {
    await Promise.all([
      this.#scheduler?.waitUntilReady(probes.scheduler),
      this.#workloadControllers?.waitUntilReady(probes.controllers),
    ]);
  }

  /** Stops everything and removes the data. */
  stop(): Promise<void> {
    return this.#sandbox.close();
  }

  #inTurn(change: () => Promise<void>): Promise<void> {
    const done = this.#changes.then(change);
    this.#changes = done.catch(() => {});
    return done;
  }

  #writeCredentials(): void {
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    const files = {
      'authority.crt': this.certificate.authority,
      'serving.crt': this.certificate.cert,
      'serving.key': this.certificate.key,
      'service-account.key': privateKey.export({ type: 'sec1', format: 'pem' }),
      'tokens.csv': `${this.#token},admin,admin,system:masters\n`,
    };
    for (const [name, content] of Object.entries(files)) {
      writeFileSync(join(this.#sandbox.folder, name), content, { mode: 0o600 });
    }
  }

  async #startEtcd(): Promise<void> {
    const url = `http://127.0.0.1:${this.#ports.etcd}`;
    const peerUrl = `http://127.0.0.1:${this.#ports.peer}`;
    const etcd = this.#sandbox.spawn(this.programs.etcd, [
      '--data-dir=etcd',
      '--unsafe-no-fsync',
      `--listen-client-urls=${url}`,
      `--advertise-client-urls=${url}`,
      `--listen-peer-urls=${peerUrl}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster=default=${peerUrl}`,
      // A lone member waits for an election too.
      '--heartbeat-interval=20',
      '--election-timeout=100',
    ]);
    await this.#waitUntilAnswers(etcd, `${url}/health`);
  }

  async #startApiServer(): Promise<void> {
    const { apiServerFlags = [], admissionPlugins = [], nodes } = this.#options;
    // Each of these waits for a controller that does not run: for an account, or to remove a finalizer.
    const disabled = nodes ? ['ServiceAccount'] : ['ServiceAccount', 'StorageObjectInUseProtection'];
    const replaced = new Set(apiServerFlags.map(flagName));
    const flags = [
      `--etcd-servers=http://127.0.0.1:${this.#ports.etcd}`,
      `--secure-port=${this.#ports.api}`,
      '--bind-address=127.0.0.1',
      '--advertise-address=127.0.0.1',
      '--endpoint-reconciler-type=none',
      '--tls-cert-file=serving.crt',
      '--tls-private-key-file=serving.key',
      '--service-account-key-file=service-account.key',
      '--service-account-signing-key-file=service-account.key',
      '--service-account-issuer=https://kubernetes.default.svc',
      '--token-auth-file=tokens.csv',
      '--authorization-mode=RBAC',
      // The server calls a webhook at its Service's address. On loopback, that call cannot reach another machine.
      '--service-cluster-ip-range=127.96.0.0/16',
      '--allow-privileged=true',
      `--disable-admission-plugins=${disabled.filter((name) => !admissionPlugins.includes(name)).join(',')}`,
      ...(nodes ? NODE_FLAGS : []),
    ].filter((flag) => !replaced.has(flagName(flag)));
    if (admissionPlugins.length > 0) flags.push(`--enable-admission-plugins=${admissionPlugins.join(',')}`);
    this.#apiServer = this.#sandbox.spawn(this.programs.apiServer, [...flags, ...apiServerFlags]);
    const url = `https://127.0.0.1:${this.#ports.api}`;
    await this.#waitUntilAnswers(this.#apiServer, `${url}/readyz`);
    await this.#waitUntilAnswers(this.#apiServer, `${url}/api/v1/namespaces/default`);
  }

  #startGarbageCollector(): void {
    const controllers = '--controllers=garbagecollector,namespace';
    this.#garbageCollector = this.#spawnClient(this.programs.controllerManager, controllers);
  }

  /** These controllers have a process of their own, so that restarts of the garbage collector do not interrupt them. */
  #startWorkloadPrograms(): void {
    if (!this.#options.nodes) return;
    const names = [...WORKLOAD_CONTROLLERS];
    if (!isBefore(this.programs.version, '1.29')) names.push('taint-eviction-controller');
    this.#scheduler = this.#spawnClient(this.programs.scheduler);
    this.#workloadControllers = this.#spawnClient(
      this.programs.controllerManager,
      `--controllers=${names.join(',')}`,
      // The volume controller can miss a new volume, and then binds it only in its next round.
      '--pvclaimbinder-sync-period=1s',
      // Simulated nodes send no heartbeats, so the node lifecycle controller must never check them.
      '--node-monitor-period=8760h',
    );
  }

  #spawnClient(program: string | undefined, ...flags: string[]): SupervisedProcess | undefined {
    if (!program) return undefined;
    return this.#sandbox.spawn(program, [
      `--kubeconfig=${this.kubeConfigPath}`,
      '--leader-elect=false',
      '--secure-port=0',
      '--kube-api-qps=1000',
      '--kube-api-burst=1000',
      ...flags,
    ]);
  }

  async #waitUntilAnswers(program: SupervisedProcess, url: string): Promise<void> {
    const dispatcher = new Agent({ connect: { ca: this.certificate.authority } });
    const headers = url.startsWith('https:') ? { authorization: `Bearer ${this.#token}` } : {};
    try {
      await program.waitUntilReady(async () => {
        const { statusCode, body } = await request(url, { dispatcher, headers });
        const text = await body.text();
        if (statusCode !== 200) throw new Error(`HTTP ${statusCode}: ${text.replace(/^\[\+].*\n/gm, '')}`);
        return true;
      });
    } finally {
      await dispatcher.destroy();
    }
  }
}

import { generateKeyPairSync } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Agent, request } from 'undici';
import { freePort } from '../process/free-port.ts';
import { Sandbox } from '../process/sandbox.ts';
import type { SupervisedProcess } from '../process/supervised-process.ts';
import {
  findKubernetesPrograms,
  versionOf,
  type KubernetesPrograms,
} from '../programs/kubernetes-programs.ts';
import {
  createLoopbackCertificate,
  createToken,
  loopbackAccess,
  writeKubeConfig,
  type Certificate,
} from './credentials.ts';

/** How to run a local control plane. */
export interface ControlPlaneOptions {
  /** Such as `'1.33'` or `'1.33.4'`. Default: `STEERSMAN_TEST_KUBERNETES_VERSION`, any that is found, or 1.34.3. */
  kubernetesVersion?: string;
  /** More flags for kube-apiserver, each as `'--name=value'`. One that is set already is replaced. */
  apiServerFlags?: readonly string[];
  /** Admission plugins to enable beside the default ones, such as `'OwnerReferencesPermissionEnforcement'`. */
  admissionPlugins?: readonly string[];
  /** `false` leaves out kube-controller-manager: owned objects and deleted namespaces then stay. */
  garbageCollector?: boolean;
  /** Takes the progress of a first installation, line by line. Default: stderr. */
  onProgress?: (line: string) => void;
}

const START_ATTEMPTS = 3;

function flagName(flag: string): string {
  return flag.replace(/=.*/s, '');
}

/**
 * From 1.32 the API server serves a watch that names no resourceVersion as a streaming list. That needs progress
 * reports, which an old etcd such as conda-forge's cannot give, and the watch then fails with a 504.
 */
async function compatibilityFlags({ etcd, apiServer }: KubernetesPrograms): Promise<string[]> {
  const [etcdVersion, serverVersion] = await Promise.all([versionOf(etcd), versionOf(apiServer)]);
  const isBefore = (version: string, than: string) =>
    version.localeCompare(than, 'en', { numeric: true }) < 0;
  const reportsProgress = !isBefore(etcdVersion, etcdVersion.startsWith('3.4.') ? '3.4.31' : '3.5.13');
  return reportsProgress || isBefore(serverVersion, '1.32') ? [] : ['--feature-gates=WatchList=false'];
}

/** The processes of a local cluster. */
export class ControlPlane {
  readonly programs: KubernetesPrograms;
  readonly kubeConfigPath: string;
  readonly #sandbox: Sandbox;
  readonly #options: ControlPlaneOptions;
  readonly #certificate: Certificate;
  readonly #token = createToken();
  readonly #ports: { etcd: number; peer: number; api: number };
  #apiServer: SupervisedProcess | undefined;
  #controllerManager: SupervisedProcess | undefined;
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
    this.#certificate = certificate;
    this.#ports = ports;
    const access = loopbackAccess(ports.api, certificate, this.#token);
    this.kubeConfigPath = writeKubeConfig(sandbox.folder, access).path;
  }

  /** Starts etcd and the API server. If that fails, nothing is left. */
  static async start(options: ControlPlaneOptions): Promise<ControlPlane> {
    const malformed = options.apiServerFlags?.find((flag) => !flag.startsWith('-'));
    if (malformed !== undefined) {
      throw new TypeError(`apiServerFlags: "${malformed}" is no flag; write each as one '--name=value'.`);
    }
    const programs = await findKubernetesPrograms({
      version: options.kubernetesVersion,
      controllerManager: options.garbageCollector ?? true,
      onProgress: options.onProgress,
    });
    const [certificate, flags] = await Promise.all([
      createLoopbackCertificate(),
      compatibilityFlags(programs),
    ]);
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
      const hadControllerManager = this.#controllerManager !== undefined;
      // Left running, it would back off for many seconds.
      await Promise.all([this.#apiServer?.stop(), this.#controllerManager?.stop()]);
      try {
        await whileDown?.();
      } finally {
        await this.#startApiServer();
        if (hadControllerManager) this.#startControllerManager();
      }
    });
  }

  /** Starts the garbage collector and the namespace controller anew. */
  restartControllerManager(): Promise<void> {
    return this.#inTurn(async () => {
      await this.#controllerManager?.stop();
      this.#startControllerManager();
    });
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
      'serving.crt': this.#certificate.cert,
      'serving.key': this.#certificate.key,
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
    const { apiServerFlags = [], admissionPlugins = [] } = this.#options;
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
      '--service-cluster-ip-range=10.96.0.0/16',
      '--allow-privileged=true',
      // Each of these waits for a controller that does not run: for an account, or to remove a finalizer.
      `--disable-admission-plugins=${['ServiceAccount', 'StorageObjectInUseProtection'].filter((name) => !admissionPlugins.includes(name)).join(',')}`,
    ].filter((flag) => !replaced.has(flagName(flag)));
    if (admissionPlugins.length > 0) flags.push(`--enable-admission-plugins=${admissionPlugins.join(',')}`);
    this.#apiServer = this.#sandbox.spawn(this.programs.apiServer, [...flags, ...apiServerFlags]);
    const url = `https://127.0.0.1:${this.#ports.api}`;
    await this.#waitUntilAnswers(this.#apiServer, `${url}/readyz`);
    await this.#waitUntilAnswers(this.#apiServer, `${url}/api/v1/namespaces/default`);
  }

  #startControllerManager(): void {
    if (!this.programs.controllerManager) return;
    this.#controllerManager = this.#sandbox.spawn(this.programs.controllerManager, [
      `--kubeconfig=${this.kubeConfigPath}`,
      // The short names are the ones that every version knows.
      '--controllers=garbagecollector,namespace',
      '--leader-elect=false',
      '--secure-port=0',
      '--kube-api-qps=1000',
      '--kube-api-burst=1000',
    ]);
  }

  async #waitUntilAnswers(program: SupervisedProcess, url: string): Promise<void> {
    const dispatcher = new Agent({ connect: { ca: this.#certificate.authority } });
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

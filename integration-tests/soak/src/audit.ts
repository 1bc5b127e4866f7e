import { isDeepStrictEqual } from 'node:util';
import type { KubernetesObject } from '@steersman/core';
import type { ConfigMap, Deployment, Secret } from '@steersman/core/kinds';
import { firstUidOf, type Release, type Tenant, type Volume } from './tenant.ts';

/** A broken promise. */
export interface Finding {
  readonly check:
    | 'converged'
    | 'restore'
    | 'takeover'
    | 'hand edit'
    | 'release'
    | 'orphaned'
    | 'duplicated'
    | 'stuck'
    | 'overlap'
    | 'memory'
    | 'running';
  readonly text: string;
}

/** What the API server and the service hold. */
export interface World {
  readonly tenants: readonly Tenant[];
  readonly configMaps: readonly ConfigMap[];
  readonly secrets: readonly Secret[];
  readonly deployments: readonly Deployment[];
  /** The objects of the kind that only one release has. */
  readonly ofRelease: Readonly<Record<Release, readonly KubernetesObject[]>>;
  readonly release: Release;
  /** By the Tenant's name, what its backup held. */
  readonly restored: ReadonlyMap<string, { readonly volume: string; readonly password: string }>;
  /** By the Tenant's name, the UID of the Deployment that another operator made for it. */
  readonly takenOver: ReadonlyMap<string, string>;
  readonly namespaces: readonly KubernetesObject[];
  readonly volumes: readonly Volume[];
  /** The UIDs that have ever had a volume, and those for which `cleanup` was called. */
  readonly served: readonly string[];
  readonly signedOff: ReadonlySet<string>;
}

const decoded = (text = ''): string => Buffer.from(text, 'base64').toString();

/** Compares the world with what the Tenants in it ask for. It shares no logic with the framework. */
export function audit(world: World): Finding[] {
  const findings: Finding[] = [];
  const report = (check: Finding['check'], text: string): void => void findings.push({ check, text });
  const nameOf = (kind: string, { metadata }: KubernetesObject): string =>
    `${kind} ${metadata.namespace ?? ''}/${metadata.name}`;

  // Each Tenant takes what is its own out of these. What is left belongs to nobody.
  const volumes = new Map(world.volumes.map((volume) => [volume.owner, volume]));
  const configMaps = new Map(world.configMaps.map((map) => [nameOf('configMaps', map), map]));
  const secrets = new Map(world.secrets.map((secret) => [nameOf('secrets', secret), secret]));
  const deployments = new Map(world.deployments.map((one) => [nameOf('deployments', one), one]));
  const ofRelease = new Map(world.ofRelease[world.release].map((one) => [nameOf(world.release, one), one]));
  const states = new Map(world.secrets.map((secret) => [secret.metadata.ownerReferences?.[0]?.uid, secret]));

  for (const tenant of world.tenants) {
    const { metadata, spec, status } = tenant;
    const uid = metadata.uid ?? '';
    const volume = take(volumes, firstUidOf(tenant));
    const server = take(deployments, nameOf('deployments', tenant));
    const extra = take(ofRelease, nameOf(world.release, tenant));
    const map = take(configMaps, nameOf('configMaps', tenant));
    const access = take(secrets, nameOf('secrets', tenant));
    const state = states.get(uid);
    if (state) take(secrets, nameOf('secrets', state));
    if (metadata.deletionTimestamp) continue;

    const expect = (
      what: string,
      actual: unknown,
      expected: unknown,
      check: Finding['check'] = 'converged',
    ): void => {
      if (!isDeepStrictEqual(actual, expected))
        report(
          check,
          `${metadata.name}: ${what} is ${JSON.stringify(actual)}, not ${JSON.stringify(expected)}`,
        );
    };
    expect("the volume's size", volume?.size, spec.size);
    expect('the ConfigMap', map?.data, { size: String(spec.size), volume: volume?.id });
    expect("the ConfigMap's owner", map?.metadata.ownerReferences?.[0]?.uid, uid);
    expect(
      'the token',
      access && decoded(access.data?.token),
      spec.exposed ? `${uid}/${spec.size}` : undefined,
    );
    expect(
      'having its volume on record',
      decoded(state?.data?.['state.json']).includes(`"${volume?.id}"`),
      true,
    );
    expect('status.volume', status?.volume, volume?.id);
    expect('status.size', status?.size, spec.size);
    expect('observedGeneration', status?.observedGeneration, metadata.generation);
    expect('Ready', status?.conditions?.find(({ type }) => type === 'Ready')?.status, 'True');
    expect('the number of finalizers', metadata.finalizers?.length, 1);

    const container = server?.spec?.template.spec?.containers[0];
    const variable = (name: string) => container?.env?.find((each) => each.name === name);
    expect('the image', container?.image, `server:${spec.size}`);
    expect("VOLUME's ConfigMap", variable('VOLUME')?.valueFrom?.configMapKeyRef?.name, metadata.name);
    expect("VOLUME's own value", variable('VOLUME')?.value, undefined, 'hand edit');
    expect(
      'the strategy',
      server?.spec?.strategy?.type,
      world.release === 'green' ? 'Recreate' : 'RollingUpdate',
      'release',
    );
    expect(
      `the owner of its ${world.release} object`,
      extra?.metadata.ownerReferences?.[0]?.uid,
      uid,
      'release',
    );

    const backup = world.restored.get(metadata.name);
    if (backup) {
      expect('the restored volume', status?.volume, backup.volume, 'restore');
      expect('keeping its password', access?.data?.password === backup.password, true, 'restore');
      expect("the restored Deployment's owner", server?.metadata.ownerReferences?.[0]?.uid, uid, 'restore');
    }
    if (world.takenOver.has(metadata.name)) {
      expect("the Deployment's UID", server?.metadata.uid, world.takenOver.get(metadata.name), 'takeover');
      expect("the predecessor's variable", variable('LEGACY'), undefined, 'takeover');
      expect("a person's annotation", server?.metadata.annotations?.reviewed, 'yes', 'takeover');
    }
  }

  for (const { id, owner } of volumes.values()) report('orphaned', `${id} has outlived ${owner}`);
  for (const name of [...configMaps.keys(), ...secrets.keys(), ...deployments.keys(), ...ofRelease.keys()])
    report('orphaned', `${name} belongs to no Tenant`);
  const former = world.release === 'blue' ? 'green' : 'blue';
  for (const object of world.ofRelease[former])
    report('release', `${nameOf(object.kind, object)} has outlived the ${former} release`);
  const names = new Set(world.tenants.map(({ metadata }) => metadata.name));
  for (const name of world.restored.keys()) if (!names.has(name)) report('restore', `${name} has gone`);

  // Nobody but the operator deletes a volume, so even a second one that is gone by now was a duplicate or a loss.
  const living = new Set(world.tenants.map(firstUidOf));
  const seen = new Set<string>();
  for (const owner of world.served) {
    if (seen.has(owner)) report('duplicated', `a second volume was made for ${owner}`);
    else if (!living.has(owner) && !world.signedOff.has(owner))
      report('orphaned', `${owner} went without cleanup()`);
    seen.add(owner);
  }

  for (const kind of ['tenants', 'configMaps', 'secrets', 'deployments', 'namespaces'] as const) {
    for (const object of world[kind]) {
      const { deletionTimestamp, finalizers = [] } = object.metadata;
      if (deletionTimestamp)
        report('stuck', `${nameOf(kind, object)} is Terminating [${finalizers.join(', ')}]`);
    }
  }
  return findings;
}

function take<T>(from: Map<string, T>, key: string): T | undefined {
  const value = from.get(key);
  from.delete(key);
  return value;
}

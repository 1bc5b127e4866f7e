import { existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { loadEntry, projectOf } from '../entry.ts';
import { CommandError, UsageError } from '../errors.ts';
import { headerFor, readText, schemaHeaderFor, writeGenerated } from '../generated-files.ts';
import { chartOf } from '../manifests/helm/chart.ts';
import { RELEASE_NAMESPACE } from '../manifests/helm/template.ts';
import { namespaceOf, objectsOf } from '../manifests/objects.ts';
import { bundleOf, OLM_ENVIRONMENT } from '../manifests/olm/bundle.ts';
import { rbacObjects } from '../manifests/rbac.ts';
import { alertRulesOf } from '../monitoring/alerts.ts';
import { dashboardOf } from '../monitoring/dashboard.ts';
import { environmentOf, targetOf, type TargetOptions } from '../target.ts';
import { progress } from '../terminal.ts';
import { toYaml, toYamlStream } from '../yaml-output.ts';
import { withEarlierReleases } from '../manifests/earlier-releases.ts';

interface Options extends TargetOptions {
  image?: string;
  replicas: number;
  memory: string;
  envFrom?: string[];
  out?: string;
  crds?: boolean;
  member?: boolean;
  alerts?: boolean;
  dashboard?: boolean;
  helm?: boolean;
  olm?: boolean;
  csv?: string;
  channel?: string[];
  check?: boolean;
  forgetEarlier?: boolean;
}

const HEADER = headerFor('manifests', '#');
const SCHEMA_HEADER = schemaHeaderFor('manifests');
/** The files that are not always generated. One that an earlier run wrote may have to be removed. */
const OPTIONAL_FILES = ['namespace.yaml', 'crds.yaml', 'admission.yaml', 'extensions.yaml'].flatMap(
  (name) => [name, join('templates', name)],
);

/** Runs `steersman manifests`, which generates the objects that install the operator. */
export async function manifests(entry: string, options: Options): Promise<void> {
  const { out, helm, olm, check, replicas, memory, envFrom: secrets = [] } = options;
  const needsFolder = (['helm', 'olm', 'check'] as const).find((name) => options[name]);
  if (!out && needsFolder) throw new UsageError(`--${needsFolder} needs a folder. Add --out DIR.`);
  if (!olm && (options.csv || options.channel))
    throw new UsageError('--csv and --channel describe an OLM bundle. Add --olm.');
  if (helm && options.namespace)
    throw new UsageError(
      'A chart goes into the namespace of its release. Give --namespace to "helm install".',
    );
  const target = targetOf(entry, helm ? { ...options, namespace: RELEASE_NAMESPACE } : options);
  if (options.alerts) return void process.stdout.write(toYaml(alertRulesOf(target)));
  if (options.dashboard) return console.log(JSON.stringify(dashboardOf(target), undefined, 2));
  const { version } = projectOf(entry);
  const environment = { ...environmentOf(options), ...(olm && OLM_ENVIRONMENT) };
  const earlier = withEarlierReleases(
    await loadEntry(entry, { OPERATOR_NAME: target.name, ...environment }),
    target,
    options.forgetEarlier ? undefined : out,
  );
  const { loaded, keptKinds } = earlier;
  if (options.member) {
    const objects = rbacObjects(loaded.core.memberAccessOf(loaded.operator), target);
    if (objects.length === 1)
      throw new CommandError('This operator has no FleetDependentResource, so it has no members.');
    return void process.stdout.write(toYamlStream(objects));
  }
  const image = options.image ?? `${target.name}:${version.replaceAll('+', '_')}`;
  const objects = objectsOf(loaded, target, { image, replicas, memory, environment, secrets });

  if (options.crds) return void process.stdout.write(toYamlStream(objects.crds));

  // A namespace that the user names may hold other objects. It is left out, so that deleting the manifests spares them.
  const namespace = options.namespace ? [] : [namespaceOf(target)];
  const extensions = [...objects.extensions, ...earlier.emptiedWebhooks];
  const groups = Object.entries({
    namespace,
    ...objects,
    extensions,
    deployment: [objects.deployment],
  }).filter(([, list]) => list.length > 0);
  if (!out) return void process.stdout.write(toYamlStream(groups.flatMap(([, list]) => list)));
  if (keptKinds.length > 0) {
    progress(
      `The RBAC keeps rights on ${keptKinds.join(', ')}, so that this release can remove what earlier ones have left. ` +
        'Once it has run everywhere, drop them with --forget-earlier.',
    );
  }

  if (olm) {
    const release = { version, channels: options.channel ?? ['stable'], baseFile: options.csv };
    // OLM installs every file in this folder, so the CRD of a kind that has gone must not stay there.
    const folder = join(out, 'manifests');
    const found = existsSync(folder) ? readdirSync(folder).filter((name) => name.endsWith('.yaml')) : [];
    const removable = ['admission.yaml', ...found.map((name) => join('manifests', name))];
    return syncFolder(
      out,
      { ...bundleOf(loaded, objects, target, release), ...earlier.files },
      removable,
      check,
    );
  }
  const files = helm ? chartOf(loaded, objects, target, version) : kustomizationOf(groups);
  syncFolder(out, { ...files, ...earlier.files }, OPTIONAL_FILES, check);
}

function kustomizationOf(groups: [string, readonly unknown[]][]): Record<string, string> {
  const files = Object.fromEntries(groups.map(([name, list]) => [`${name}.yaml`, toYamlStream(list)]));
  const resources = Object.keys(files);
  const kustomization = { apiVersion: 'kustomize.config.k8s.io/v1beta1', kind: 'Kustomization', resources };
  return { ...files, 'kustomization.yaml': toYaml(kustomization) };
}

function syncFolder(
  folder: string,
  contents: Record<string, string>,
  removable: string[],
  onlyCheck = false,
): void {
  const files = new Map(
    Object.entries(contents).map(([name, text]) => [
      join(folder, name),
      name.endsWith('.json') ? text.replace('{\n', () => SCHEMA_HEADER) : HEADER + text,
    ]),
  );
  const obsolete = removable
    .map((name) => join(folder, name))
    .filter((path) => !files.has(path) && readText(path)?.startsWith(HEADER));
  if (onlyCheck) {
    const stale = [
      ...[...files].filter(([path, text]) => readText(path) !== text).map(([path]) => path),
      ...obsolete,
    ];
    if (stale.length === 0) return progress(`${folder} is up to date.`);
    throw new CommandError(`Stale: ${stale.join(', ')}. Run the same command without --check.`);
  }
  writeGenerated(files, HEADER, SCHEMA_HEADER);
  for (const path of obsolete) rmSync(path);
  progress(`Wrote ${files.size} files to ${folder}.`);
}

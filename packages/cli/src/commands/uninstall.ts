import { CustomResourceDefinition } from '@steersman/core/kinds';
import { directClient, Connection, discoverKinds, kubeConfigAt, systemClock } from '@steersman/core/tooling';
import { loadEntry } from '../entry.ts';
import { CommandError, UsageError } from '../errors.ts';
import { leaseNameOf } from '../manifests/deployment.ts';
import { environmentOf, targetOf, type TargetOptions } from '../target.ts';
import { printable, progress } from '../terminal.ts';
import { deploymentsNamed, findInstallation, settingsOf } from '../uninstall/installation.ts';
import { OperatorLeases } from '../uninstall/leases.ts';
import { Resources } from '../uninstall/resources.ts';
import { someOf, type Step } from '../uninstall/step.ts';
import { stepsOf, type Mode, type Situation } from '../uninstall/steps.ts';

interface Options extends TargetOptions {
  context?: string;
  keepData?: boolean;
  deleteData?: boolean;
  shared?: boolean;
  yes?: boolean;
  timeout: number;
}

const MODES: Record<Mode, string> = {
  'keep-data': 'With --keep-data, the CRDs, the primaries, their objects and external resources stay:',
  'delete-data': 'With --delete-data, the primaries are deleted, with their objects and external resources:',
};

/** Runs `steersman uninstall`, which shows or carries out the removal of an operator. */
export async function uninstall(entry: string, options: Options): Promise<void> {
  const chosen = options.keepData ? 'keep-data' : options.deleteData ? 'delete-data' : undefined;
  if (options.yes && !chosen)
    throw new UsageError('Say what becomes of the data: add --keep-data or --delete-data.');
  const kubeConfig = kubeConfigAt(options.context);
  progress(`Reading the context "${kubeConfig.getCurrentContext()}".`);
  const connection = new Connection({ kubeConfig, clock: systemClock });
  try {
    const situation = await findSituation(entry, options, connection);
    const modes: Mode[] = chosen ? [chosen] : ['keep-data', 'delete-data'];
    const plans = modes.map((mode) => `${MODES[mode]}\n${render(stepsOf(situation, mode))}`);
    console.log(printable([summaryOf(situation), ...plans].join('\n\n')));
    if (chosen === 'delete-data') checkAllAreSelected(situation);
    if (!chosen || !options.yes)
      return progress(
        `\nNothing was changed. To go ahead, add ${chosen ? '' : 'one of these options and '}--yes.`,
      );

    for (const step of stepsOf(situation, chosen)) {
      if (step.subjects.length > 0) progress(step.title);
      await step.run();
    }
    console.log(printable(`\nThe operator is uninstalled. ${await remainsOf(situation)}`));
  } finally {
    await connection.close();
  }
}

async function findSituation(entry: string, options: Options, connection: Connection): Promise<Situation> {
  const target = targetOf(entry, options);
  const { name, namespace } = target;
  const isShared = options.shared ?? false;
  const client = directClient(connection, { namespace, fieldManager: 'steersman-uninstall' });
  const deployments = await deploymentsNamed(client, target);
  const deployment = deployments.find(({ metadata }) => metadata.namespace === namespace);
  const elsewhere = deployments
    .filter((each) => each !== deployment)
    .map(({ metadata }) => metadata.namespace);
  if (elsewhere.length > 0 && !isShared) {
    throw new CommandError(
      `"${name}" is ${deployment ? 'also ' : `not in ${namespace}, but is `}installed in ${elsewhere.join(', ')}. ` +
        'Choose one with --namespace. If another is to stay, add --shared.',
    );
  }
  if (isShared && !deployment && !options.env) {
    throw new CommandError(
      `There is no Deployment ${namespace}/${name}, so this installation's namespaces and selectors are unknown. Give the variables that it had with --env.`,
    );
  }

  const environment = { OPERATOR_NAME: name, ...settingsOf(deployment), ...environmentOf(options) };
  const { operator, core } = await loadEntry(entry, environment);
  const description = core.describeOperator(operator, target);
  const ownKinds = description.customResourceDefinitions.map(
    ({ spec }) => `${spec.names.kind}.${spec.group}`,
  );
  const warned = new Set<string>();
  const findResources = async (): Promise<Resources> => {
    const scan = await core.scanCluster(operator, {
      kubeConfig: kubeConfigAt(options.context),
      namespace,
      withOwned: true,
    });
    for (const { name: kind, reason, isEssential } of scan.unread) {
      if (isEssential) {
        throw new CommandError(
          `The ${kind} cannot be listed: ${reason}\nIf the cause is that the conversion webhook is down, start the operator.`,
        );
      }
      if (!warned.has(kind))
        progress(`warning: ${kind} cannot be searched, so its objects are left as they are: ${reason}`);
      warned.add(kind);
    }
    return new Resources(scan, ownKinds, isShared);
  };
  const leaseName = leaseNameOf(description, target);
  const leases = new OperatorLeases(client, description.leases?.namespace ?? namespace, leaseName);
  const served = await discoverKinds(connection, ['get', 'delete']);
  const [installation, foundLeases, resources] = await Promise.all([
    findInstallation(client, target, description, served, deployment),
    leases.list(),
    findResources(),
  ]);
  const { timeout } = options;
  return {
    client,
    target,
    deployment,
    installation,
    leaseName,
    leases,
    foundLeases,
    resources,
    isShared,
    timeout,
    findResources,
  };
}

/**
 * Refuses to go on if a primary is not selected. It would hang on its finalizer, or may belong to another installation.
 */
function checkAllAreSelected({ resources: { unselected }, isShared }: Situation): void {
  if (unselected.length === 0 || isShared) return;
  throw new CommandError(
    `The operator does not select these, so it would not clean up after them:${someOf(unselected.map(({ title }) => title))}\n` +
      'Bring them back into its namespaces and selectors. If another installation serves them, add --shared.',
  );
}

function summaryOf({ target, deployment, resources }: Situation): string {
  const state = deployment
    ? `has ${deployment.status?.readyReplicas ?? 0} of ${deployment.spec?.replicas} replicas ready`
    : 'does not exist. If the operator is installed, check --name and --namespace';
  return `The Deployment ${target.namespace}/${target.name} ${state}.\nIts resources: ${countsOf(resources) || 'none'}.`;
}

async function remainsOf({ client, target, installation, findResources }: Situation): Promise<string> {
  const resources = await findResources();
  const held = resources.items.filter(({ finalizers }) => finalizers.length > 0);
  if (held.length > 0) {
    throw new CommandError(
      `These have the operator's finalizer again:${someOf(held.map(({ title }) => title))}\n` +
        'It is still running somewhere. Check --name and --namespace, and run the command again.',
    );
  }
  const crds = await Promise.all(installation.crds.map((crd) => client.get(CustomResourceDefinition, crd)));
  const kept = crds.flatMap((crd) =>
    crd && !crd.metadata.deletionTimestamp ? [`the CRD ${crd.metadata.name}`] : [],
  );
  // A Namespace takes a while to go.
  const staying = resources.items.filter(({ metadata }) => !metadata.deletionTimestamp);
  const going = countsOf(
    resources,
    resources.items.filter(({ metadata }) => metadata.deletionTimestamp),
  );
  const left = `Left in place: ${[countsOf(resources, staying), ...kept, `the namespace ${target.namespace}`].filter(Boolean).join(', ')}.`;
  return going ? `${left} Still being deleted: ${going}.` : left;
}

/** Counts the objects by kind, as in "2 Site, 4 ConfigMap". */
function countsOf(resources: Resources, items = resources.items): string {
  const counts = new Map<string, number>();
  for (const item of items) {
    const isOurs =
      item.isOwnKind ||
      item.marks ||
      item.finalizers.length > 0 ||
      resources.ownReferencesOf(item).length > 0;
    if (isOurs) counts.set(item.type.kind, (counts.get(item.type.kind) ?? 0) + 1);
  }
  return [...counts].map(([kind, count]) => `${count} ${kind}`).join(', ');
}

function render(steps: readonly Step[]): string {
  const lines = steps
    .filter(({ subjects }) => subjects.length > 0)
    .flatMap(({ title, subjects }, index) => [
      `${index + 1}. ${title}`,
      ...subjects.map((subject) => `     ${subject}`),
    ]);
  return lines.join('\n') || 'There is nothing to do.';
}

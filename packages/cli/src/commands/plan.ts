import { createClient, isApiError, type InstallationTarget } from '@steersman/core';
import { kubeConfigAt, redactorOf, type ControllerPlan, type Effect } from '@steersman/core/tooling';
import { aside, loadEntry, type Loaded } from '../entry.ts';
import { podEnvironment } from '../manifests/deployment.ts';
import { checkCrdChange, type CrdReport } from '../plan/crd-check.ts';
import { leftoversIn } from '../plan/leftovers.ts';
import { redactedLines } from '../plan/redacted-lines.ts';
import { findRetiredKinds, isAllowed } from '../plan/rights.ts';
import { risksOf } from '../plan/risks.ts';
import { diffOf, type ObjectDiff } from '../plan/object-diff.ts';
import { environmentOf, targetOf, type TargetOptions } from '../target.ts';
import { printable, progress } from '../terminal.ts';
import { withEarlierReleases } from '../manifests/earlier-releases.ts';
import { findStrandedWebhooks } from '../plan/webhooks.ts';

interface Options extends TargetOptions {
  context?: string;
  initContext?: boolean;
  shared?: boolean;
  manifests?: string;
}

/** One section of the printed plan. */
interface Section {
  readonly title: string;
  readonly diffs: readonly ObjectDiff[];
  readonly problems: readonly string[];
  readonly notes: readonly string[];
}

/** Runs `steersman plan`, which shows what a release would change without changing anything. */
export async function plan(entry: string, options: Options): Promise<void> {
  const target = targetOf(entry, options);
  const loaded = await loadAsDeployed(entry, target, environmentOf(options));
  const { operator, core } = loaded;
  const earlier = withEarlierReleases(loaded, target, options.manifests);
  const kubeConfig = kubeConfigAt(options.context);
  progress(`Planning against the context "${kubeConfig.getCurrentContext()}". Nothing is written.`);

  const description = core.describeOperator(operator, target);
  const access = earlier.loaded.core.accessOf(operator, target);
  const ownGroups = description.customResourceDefinitions.map(({ spec }) => spec.group);
  const client = createClient({ kubeConfig });
  const [retiredKinds, webhooks, ...crds] = await Promise.all([
    findRetiredKinds(client, target, core.accessOf(operator, target), ownGroups),
    findStrandedWebhooks(client, target, [...description.objects, ...earlier.emptiedWebhooks]),
    ...description.customResourceDefinitions.map((crd) =>
      checkCrdChange(client, crd, core.ownTypesOf(operator)).catch((error: unknown) =>
        unchecked(crd.metadata.name, error),
      ),
    ),
  ]).finally(() => client.close());
  const secretValues = new Set<string>();
  const controllers = await aside(() =>
    core.planOperator(operator, {
      kubeConfig,
      namespace: target.namespace,
      initContext: options.initContext ?? false,
      newDefinitions: crds.filter(({ change }) => change === 'create').map(({ name }) => name),
      secretValues,
      onProgress: progress,
    }),
  );

  progress('Looking for what earlier releases have left');
  const scan = await core.scanCluster(operator, { kubeConfig, namespace: target.namespace, retiredKinds });
  const effects = controllers.flatMap(({ primaries }) => primaries).flatMap((primary) => primary.effects);
  const leftovers = leftoversIn(scan, controllers, {
    isAllowed: (object, verbs) => isAllowed(access, target, object, verbs),
    isShared: options.shared ?? false,
  });
  const stranded = [...webhooks, ...leftovers.stranded];
  const risks = risksOf(effects.filter(({ before }) => !leftovers.isLeftover(before)));

  const hide = redactorOf([...secretValues]);
  // Leftovers are reported separately, because their fate depends on the operator's RBAC, and the dry run uses the
  // user's.
  const sections = [
    ...crds.flatMap(crdSections),
    ...controllers
      .flatMap((each) => controllerSections(each, ({ before }) => !leftovers.isLeftover(before)))
      .map((section) => withoutSecrets(section, hide)),
  ];
  const failures = sections.flatMap(({ title, problems }) =>
    problems.map((problem) => `${title}: ${problem}`),
  );
  const headlines = Object.entries({
    Problems: failures,
    Stranded: stranded,
    'Left outside the selector': leftovers.unselected,
    Pruned: leftovers.pruned,
    Deleted: risks.deleted,
    'Secrets whose values change': risks.secrets,
    'Pods that restart': risks.restarts,
    'Taken over': risks.takeovers,
    'Not known': leftovers.unknown,
  }).flatMap(([title, lines]) => (lines.length > 0 ? [[`${title}:`, ...lines].join('\n  ')] : []));

  const count = (action: ObjectDiff['action']): number =>
    sections.flatMap(({ diffs }) => diffs).filter((diff) => diff.action === action).length;
  const problems = failures.length + stranded.length;
  const summary =
    `Primaries: ${controllers.flatMap(({ primaries }) => primaries).length}. ` +
    `Objects: ${count('create')} to create, ${count('change')} to change, ` +
    `${count('delete') + leftovers.pruned.length} to delete. Problems: ${problems}.`;
  const blocks = [...(headlines.length > 0 ? [headlines.join('\n')] : []), ...sections.map(render), summary];
  console.log(printable(blocks.join('\n\n')));
  if (problems > 0) process.exitCode = 1;
}

/** Loads the entry with its Deployment's variables. Those may name the Leases, and the shard labels follow that name. */
async function loadAsDeployed(
  entry: string,
  target: InstallationTarget,
  given: Record<string, string>,
): Promise<Loaded> {
  const loaded = await loadEntry(entry, { OPERATOR_NAME: target.name, ...given });
  const description = loaded.core.describeOperator(loaded.operator, target);
  return description.leases?.isSharded
    ? loadEntry(entry, podEnvironment(description, target, given))
    : loaded;
}

/** The report for a CRD that could not be checked. Such a failure must not hide the rest of the plan. */
function unchecked(name: string, error: unknown): CrdReport {
  if (!isApiError(error) || error.code === 401) throw error;
  return { name, change: 'unknown', problems: [`It could not be checked: ${error.message}`], notes: [] };
}

function crdSections({ name, change, problems, notes }: CrdReport): Section[] {
  return change === 'none' ? [] : [{ title: `CRD ${name}: ${change}`, diffs: [], problems, notes }];
}

function controllerSections(
  { name, kind, primaries, notes, error }: ControllerPlan,
  isShown: (effect: Effect) => boolean,
): Section[] {
  const sections = primaries.map((primary) => ({
    title: `${kind} ${primary.key}`,
    diffs: primary.effects
      .filter(isShown)
      .flatMap((effect) => diffOf(effect) ?? [])
      .toSorted((a, b) => a.title.localeCompare(b.title, 'en')),
    problems: primary.errors,
    notes: primary.notes,
  }));
  return [
    { title: `Controller ${name}`, diffs: [], problems: error ? [error] : [], notes },
    ...sections,
  ].filter((section) => section.diffs.length + section.problems.length + section.notes.length > 0);
}

/** `desired` may copy a Secret's value into any kind, and an error may quote it. */
function withoutSecrets({ title, diffs, problems, notes }: Section, hide: (text: string) => string): Section {
  return {
    title,
    diffs: diffs.map((diff) => ({ ...diff, lines: redactedLines(diff.lines, hide) })),
    problems: problems.map(hide),
    notes: notes.map(hide),
  };
}

function render({ title, diffs, problems, notes }: Section): string {
  return [
    title,
    ...diffs.flatMap((diff) => [
      `  ${diff.action} ${diff.title}`,
      ...diff.lines.map((line) => `    ${line}`),
    ]),
    ...problems.map((problem) => `  problem: ${problem}`),
    ...notes.map((note) => `  note: ${note}`),
  ].join('\n');
}

import { readFileSync } from 'node:fs';
import { Command, CommanderError, InvalidArgumentError, Option } from 'commander';
import { describeFailure } from './errors.ts';

// Each command is imported when it is run, so that --help loads nothing but the parser.

const { version } = JSON.parse(readFileSync(new URL('../package.json', import.meta.url), 'utf8')) as {
  version: string;
};

function matching(pattern: RegExp, expected: string): (value: string) => string {
  return (value) => {
    if (pattern.test(value)) return value;
    throw new InvalidArgumentError(`It must be ${expected}.`);
  };
}

function wholeNumber(least: number, most: number): (value: string) => number {
  return (value) => {
    if (/^\d+$/.test(value) && Number(value) >= least && Number(value) <= most) return Number(value);
    throw new InvalidArgumentError(`It must be a whole number from ${least} to ${most}.`);
  };
}

function repeated(parse: (value: string) => string): (value: string, earlier?: string[]) => string[] {
  return (value, earlier = []) => [...earlier, parse(value)];
}

const LABEL = '[a-z\\d]([-a-z\\d]*[a-z\\d])?';
const namespaceName = matching(
  new RegExp(`^(?=.{1,63}$)${LABEL}$`),
  'up to 63 lower-case letters, digits and "-"',
);
const objectName = matching(
  new RegExp(`^${LABEL}(\\.${LABEL})*$`),
  'lower-case letters, digits, "-" and "."',
);
const operatorName = matching(
  new RegExp(`^(?=[a-z].{0,49}$)${LABEL}$`),
  'up to 50 lower-case letters, digits and "-", and start with a letter',
);
const nonEmpty = matching(/\S/, 'given');

const program = new Command('steersman')
  .description('From an empty folder to a deployable Kubernetes operator.')
  .version(version)
  .exitOverride()
  .showHelpAfterError('Add --help for the arguments and options.')
  .addHelpText('after', '\nExit codes: 0 success, 1 failure or a failed check, 2 wrong arguments.');

const withEntry = (name: string, description: string): Command =>
  program
    .command(name)
    .description(description)
    .argument('<entry>', 'a module whose default export is an Operator');

/** Adds the options that describe the operator's Deployment. */
const deployed = (command: Command): Command =>
  command
    .option('--name <name>', "the Deployment's name (default: from package.json)", operatorName)
    .option('-n, --namespace <name>', "the operator's own namespace (default: NAME-system)", namespaceName)
    .option(
      '--env <NAME=VALUE>',
      'a variable of the Deployment, which is also set while the entry loads; repeatable',
      repeated(matching(/^[A-Za-z_]\w*=/, 'NAME=VALUE')),
    );

const context = (description: string): Option =>
  new Option('--context <name>', description).argParser(nonEmpty);

const shared = (): Option =>
  new Option('--shared', 'another installation serves the primaries that this one does not select');

program
  .command('init')
  .description('create a project with a resource, a reconciler and a test')
  .argument('<dir>', 'the folder; no file in it is overwritten', nonEmpty)
  .option('--group <domain>', "the resource's API group", 'example.com')
  .option('--kind <Kind>', "the resource's kind", matching(/^[A-Z][A-Za-z\d]*$/, 'like WebPage'), 'Greeting')
  .option('--no-vendor', 'depend on published Steersman packages, not on packed copies')
  .action(async (dir, options) => (await import('./commands/init.ts')).init(dir, options, version));

withEntry('dev', 'run on a local control plane, and restart on each change')
  .addOption(context('use this real cluster in place of a local one'))
  .action(async (entry, options) => (await import('./commands/dev.ts')).dev(entry, options));

deployed(withEntry('manifests', 'generate CRDs, least-privilege RBAC and a Deployment'))
  .option(
    '--image <reference>',
    "the container's image (default: NAME:VERSION)",
    matching(/^\S+$/, 'one word'),
  )
  .option('--replicas <count>', 'how many replicas run; they elect a leader', wholeNumber(1, 256), 1)
  .option('--memory <amount>', "the container's memory", matching(/^[1-9]\d*[MG]i?$/, 'like 512Mi'), '256Mi')
  .option('--env-from <secret>', 'a Secret whose keys become variables; repeatable', repeated(objectName))
  .addOption(new Option('--crds', 'print only the CRDs').conflicts('out'))
  .addOption(
    new Option('--member', 'print only the account and RBAC for a member of a fleet').conflicts([
      'out',
      'crds',
    ]),
  )
  .addOption(new Option('--alerts', 'print only a Prometheus rule file').conflicts(['out', 'crds', 'member']))
  .addOption(
    new Option('--dashboard', 'print only a Grafana dashboard').conflicts([
      'out',
      'crds',
      'member',
      'alerts',
    ]),
  )
  .option('-o, --out <dir>', 'write a Kustomize folder, not to standard output', nonEmpty)
  .option('--helm', 'with --out: write a Helm chart')
  .addOption(new Option('--olm', 'with --out: write an OLM bundle').conflicts('helm'))
  .option(
    '--csv <file>',
    'with --olm: a ClusterServiceVersion with the description, icon and the like',
    nonEmpty,
  )
  .option(
    '--channel <name>',
    'with --olm: a channel, the default one first; repeatable (default: stable)',
    repeated(objectName),
  )
  .option('--forget-earlier', 'with --out: drop what is kept for the sake of earlier releases')
  .option('--check', 'with --out: write nothing, and fail if the files are stale')
  .action(async (entry, options) => (await import('./commands/manifests.ts')).manifests(entry, options));

withEntry('build', 'bundle into one file that runs the operator')
  .option('-o, --out <file>', 'the bundle', matching(/\.mjs$/, 'a file ending in .mjs'), 'dist/operator.mjs')
  .option('--external <package>', 'leave a package out, such as a native one; repeatable', repeated(nonEmpty))
  .action(async (entry, options) => (await import('./commands/build.ts')).build(entry, options));

program
  .command('types')
  .description('generate defineResource code for existing CRDs')
  .argument('<file>', "YAML or JSON, or - for standard input; with --cluster, a CRD's name")
  .option('--cluster', 'read the CRD from the cluster')
  .addOption(context('that cluster (default: the current context)').implies({ cluster: true }))
  .option('--own', 'take the CRD over, so that manifests generates it')
  .option('-o, --out <file>', 'write a file, not to standard output', nonEmpty)
  .action(async (file, options) => (await import('./commands/types.ts')).types(file, options));

deployed(withEntry('plan', 'show what this version would change in a cluster, by dry run'))
  .addOption(context('the cluster (default: the current context)'))
  .option(
    '--manifests <dir>',
    'the folder of "manifests --out", which keeps rights for earlier releases',
    nonEmpty,
  )
  .option('--init-context', "allow calls of the reconcilers' initContext()")
  .addOption(shared())
  .action(async (entry, options) => (await import('./commands/plan.ts')).plan(entry, options));

deployed(
  withEntry('uninstall', 'show what an operator has in a cluster; with --yes, remove it in a safe order'),
)
  .addOption(context('the cluster (default: the current context)'))
  .option('--keep-data', 'remove only the operator, and release the resources that it manages')
  .addOption(
    new Option('--delete-data', 'first delete its resources, and let it clean up after them').conflicts(
      'keepData',
    ),
  )
  .addOption(shared())
  .option('--yes', 'carry it out')
  .option('--timeout <seconds>', 'how long a step waits without progress', wholeNumber(1, 86_400), 300)
  .action(async (entry, options) => (await import('./commands/uninstall.ts')).uninstall(entry, options));

program
  .command('explain')
  .description('ask a running operator why a resource is as it is')
  .argument('<kind/name>', 'the primary, as for kubectl', matching(/^[^/]+\/[^/]+$/, 'like webpage/hello'))
  .option('-n, --namespace <name>', "the primary's namespace", namespaceName, 'default')
  .option(
    '--deployment <namespace/name>',
    "ask this Deployment's pods through kubectl, not an operator on this machine",
    matching(new RegExp(`^${LABEL}/${LABEL}$`), 'like shop-system/shop'),
  )
  .addOption(context('with --deployment: the cluster (default: the current context)'))
  .option('--port <number>', "the operator's explainPort", wholeNumber(1, 65_535), 8081)
  .option('--json', 'print JSON')
  .action(async (target, options) => (await import('./commands/explain.ts')).explain(target, options));

withEntry('graph', 'print the workflows as a Mermaid flowchart').action(async (entry) =>
  (await import('./commands/graph.ts')).graph(entry),
);

// A reader such as `head` may close the pipe early, which is no failure.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : 2;
  } else {
    const { text, exitCode } = describeFailure(error);
    console.error(`error: ${text}`);
    process.exitCode = exitCode;
  }
}
// An entry may have opened something, such as a pool of connections, that would keep the process alive.
process.stderr.write('', () => process.stdout.write('', () => process.exit()));

import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus, totalmem } from 'node:os';
import { parseArgs } from 'node:util';
import * as z from 'zod';
import { measureAdmission } from './admission/measure.ts';
import { withBusyCluster } from './apps/measure.ts';
import { buildSides, compare } from './comparison.ts';
import { benchFeatures } from './features/main.ts';
import { featureNames } from './features/run.ts';
import { measure, runPhases, type Phases } from './phases.ts';
import { REPLAY, replay } from './replay.ts';
import { toMarkdown, type Run } from './report.ts';
import { scenarios } from './scenarios.ts';
import { admissionPeers, appsPeers, peers, useCurrentEtcd } from './peers.ts';
import { ours, type Program, type Side } from './sides.ts';
import { variants } from './variants.ts';

const names = (entries: readonly { name: string }[]): string[] => entries.map(({ name }) => name);

const peerNames = [...new Set(names([...peers, ...appsPeers])), REPLAY];

const USAGE = `Usage: npm run bench -- [options]

Runs each side as a process of its own on a fresh local control plane, and prints a Markdown table.
Progress goes to standard error. Needs Linux.

  --sizes N,...      numbers of Sites (100,2000,10000)
  --repeats N        runs of each side at each size (3)
  --edits N          edits in the second phase, with a repair for every tenth (200)
  --peers NAME,...   "none", or any of: ${peerNames.join(', ')} (all)
  --peers-only       leave ${ours.name} out
  --scenarios NAME,...  any of: ${names(scenarios).join(', ')} (all)
                     telemetry: against ours with metrics and logs off; sharding: against three replicas
  --features NAME,...   in place of the scenarios, each at two sizes: "all", or any of:
                     ${featureNames.join(', ')}
  --shrink N         divides the sizes of the features (1)
  --apps N           in place of the scenarios: N Apps, such as 200, among 100 Pods and 25 Secrets for each
  --admission N      in place of the scenarios: N creates through two webhooks, such as 5000
  --json FILE        also write the figures of every run there, after each run
  --cpu-prof FOLDER  write CPU profiles of ${ours.name} there; it then runs unminified, and slower
`;

const count = z
  .string()
  .regex(/^[1-9]\d*$/, 'must be a whole number above 0')
  .transform(Number);
const listOf = <T>(item: z.ZodType<T, string>) =>
  z
    .string()
    .transform((text) => text.split(','))
    .pipe(z.array(item));

const optionsSchema = z.object({
  sizes: listOf(count).default([100, 2000, 10_000]),
  repeats: count.default(3),
  edits: count.default(200),
  peers: listOf(z.enum(['none', ...peerNames])).default(peerNames),
  'peers-only': z.boolean().default(false),
  scenarios: listOf(z.enum(names(scenarios))).default(names(scenarios)),
  features: listOf(z.enum(['all', ...featureNames])).optional(),
  shrink: count.default(1),
  apps: count.optional(),
  admission: count.optional(),
  json: z.string().optional(),
  'cpu-prof': z.string().optional(),
  help: z.boolean().default(false),
});

function refuse(reason: string): never {
  console.error(`${reason}\n\n${USAGE}`);
  process.exit(2);
}

function readOptions(): z.output<typeof optionsSchema> {
  const [text, flag] = [{ type: 'string' }, { type: 'boolean' }] as const;
  const taking = {
    sizes: text,
    repeats: text,
    edits: text,
    peers: text,
    scenarios: text,
    features: text,
    shrink: text,
    apps: text,
    admission: text,
    json: text,
    'cpu-prof': text,
  };
  try {
    return optionsSchema.parse(parseArgs({ options: { ...taking, 'peers-only': flag, help: flag } }).values);
  } catch (error) {
    return refuse(error instanceof z.ZodError ? z.prettifyError(error) : (error as Error).message);
  }
}

const options = readOptions();
if (options.help) {
  console.log(USAGE);
  process.exit(0);
}
if (process.platform !== 'linux')
  refuse('CPU time and peak memory are read from /proc, which only Linux has.');

const sides = [
  ...(options['peers-only'] ? [] : [ours, ...variants]),
  ...peers.filter(({ name }) => options.peers.includes(name)),
];
const results = {
  hardware: `${availableParallelism()} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, shared with the control plane`,
  // The operators inherit the environment, so whatever tunes one of them belongs in the report.
  versions: Object.fromEntries(
    Object.entries(process.env).filter(([name]) => /^(NODE_OPTIONS|GOGC|GOMEMLIMIT|GOMAXPROCS)$/.test(name)),
  ) as Record<string, string>,
  runs: [] as Run[],
};
results.versions['etcd'] = useCurrentEtcd();
if (options.features) {
  const { features, shrink, json, 'cpu-prof': profileFolder } = options;
  const chosen = features.includes('all') ? featureNames : features;
  process.exit(
    await benchFeatures({ names: chosen, shrink, json, profileFolder, hardware: results.hardware }),
  );
}
const programsFor = (job: string, rivals: readonly Side[]): Promise<Program[]> =>
  buildSides(
    [...(options['peers-only'] ? [] : [ours]), ...rivals.filter(({ name }) => options.peers.includes(name))],
    job,
    options['cpu-prof'],
  );
const shared = { repeats: options.repeats, json: options.json, hardware: results.hardware };
if (options.admission) {
  const creates = options.admission;
  const table = await compare({
    ...shared,
    title: `admission, ${creates.toLocaleString('en')} creates`,
    programs: await programsFor('admission', admissionPeers),
    measure: (program, label) => measureAdmission(program, creates, `admission-${label}`),
  });
  console.log(table);
  process.exit(0);
}
if (options.apps) {
  const title = `${options.apps} Apps`;
  const programs = await programsFor('apps', appsPeers);
  console.log(
    await withBusyCluster(options.apps, (measure) => compare({ ...shared, title, programs, measure })),
  );
  process.exit(0);
}
const save = (): void => {
  if (options.json) writeFileSync(options.json, `${JSON.stringify(results, null, 2)}\n`);
};

for (const scenario of scenarios.filter(({ name }) => options.scenarios.includes(name))) {
  const contenders: { name: string; version: string; mostSites?: number; phases: Phases }[] = [];
  for (const side of sides.filter((candidate) => candidate.scenarios?.includes(scenario.name) ?? true)) {
    console.error(`Building ${side.name}`);
    const built = await side.build(scenario.operator ?? scenario.name, options['cpu-prof']);
    if (typeof built === 'string') console.error(`Skipping ${side.name}: ${built}`);
    else
      contenders.push({
        ...side,
        ...built,
        phases: (...stage) => runPhases({ ...built, side: side.name }, ...stage),
      });
  }
  if (scenario.name === 'site' && options.peers.includes(REPLAY))
    contenders.push({ name: REPLAY, version: `Node ${process.versions.node}`, phases: replay });
  for (const sites of options.sizes) {
    for (let repeat = 1; repeat <= options.repeats; repeat++) {
      // Whatever drifts on the machine meanwhile then favours no side.
      for (const { name, version, mostSites = Infinity, phases } of repeat % 2 === 1
        ? contenders
        : contenders.toReversed()) {
        if (sites > mostSites) continue;
        console.error(`${scenario.name}, ${sites} Sites, ${name}, run ${repeat} of ${options.repeats}`);
        const label = `${scenario.name}-${sites}-${repeat}`;
        const { figures, kubernetes } = await measure(
          { scenario, sites, edits: options.edits, label },
          phases,
        );
        Object.assign(results.versions, { Kubernetes: kubernetes, [name]: version });
        results.runs.push({ scenario: scenario.name, sites, side: name, figures });
        save();
      }
    }
  }
}
if (results.runs.length === 0) refuse('No side was left to run.');
console.log(toMarkdown(results, ours.name));

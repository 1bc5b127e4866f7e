// The process in which `steersman dev` runs one version of an operator. Arguments: the entry, and its compiled form.
import { TestCluster, type ClusterHandle } from '@steersman/testing';
import { importEntry, type Loaded } from '../entry.ts';
import { CommandError, describeFailure } from '../errors.ts';
import { checkCrdChange } from '../plan/crd-check.ts';
import { targetOf } from '../target.ts';
import { progress } from '../terminal.ts';

const [entry = '', compiled = '', handle = ''] = process.argv.slice(2);

async function installCrds({ operator, core }: Loaded, cluster: TestCluster): Promise<void> {
  const { customResourceDefinitions, hasKubeConfig } = core.describeOperator(operator, targetOf(entry, {}));
  if (hasKubeConfig) {
    throw new CommandError(
      `${entry} sets "kubeConfig", so it could reach another cluster than this one. Leave the option out, and use --context.`,
    );
  }
  for (const crd of customResourceDefinitions) {
    const { conversion, ...spec } = crd.spec;
    if (cluster.isLocal) {
      // A local cluster has no Service for the webhook. The extension that converts points the CRD at itself when it
      // starts.
      await cluster.installCrds({ ...crd, spec });
    } else if (conversion?.strategy === 'Webhook') {
      progress(
        `${crd.metadata.name} is left as it is, because its conversion belongs to the deployed operator.`,
      );
    } else {
      const { problems } = await checkCrdChange(cluster.client, crd, core.ownTypesOf(operator));
      if (problems.length > 0) {
        throw new CommandError(
          `${crd.metadata.name} was not replaced, as that would harm stored objects. Fix the schema, or those objects.\n${problems.join('\n')}`,
        );
      }
      await cluster.installCrds(crd);
    }
  }
}

// An operator must not outlive a command that was killed.
process.on('disconnect', () => process.exit(1));
try {
  const loaded = await importEntry(entry, compiled);
  const cluster = TestCluster.attach(JSON.parse(handle) as ClusterHandle);
  await installCrds(loaded, cluster).finally(() => cluster.stop());
  await loaded.operator.run();
} catch (error) {
  console.error(`error: ${describeFailure(error).text}`);
  process.exitCode = 1;
}
process.exit();

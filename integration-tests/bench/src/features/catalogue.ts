import { controllers, namespaces } from './breadth.ts';
import { cloud } from './cloud.ts';
import { evictions, reducedPrimaries, schedules, selectedNamespaces } from './built-in-kinds.ts';
import { conversion } from './conversion.ts';
import { bulk, foreignSecrets, largeObjects, workflow } from './dependents.ts';
import type { Feature } from './feature.ts';
import { fleet } from './fleet.ts';
import { allEvents, finalizers, retries } from './lifecycle.ts';
import { manifests } from './manifests.ts';
import { exec, logs } from './pod-commands.ts';
import { ownReads, ownReferences, selectorReads, unusedSecrets } from './reads.ts';
import { rollingUpdate } from './rolling-update.ts';
import { mappers, pollingAll, pollingEach, reference, relist } from './sources.ts';

/** In the order in which they run. Those that leave the API server with most to hold come last. */
export const features: readonly Feature[] = [
  workflow,
  bulk,
  rollingUpdate,
  manifests,
  fleet,
  finalizers,
  allEvents,
  retries,
  cloud,
  mappers,
  conversion,
  controllers,
  namespaces,
  selectedNamespaces,
  evictions,
  logs,
  exec,
  reducedPrimaries,
  schedules,
  reference,
  selectorReads,
  ownReferences,
  ownReads,
  pollingEach,
  pollingAll,
  relist,
  largeObjects,
  foreignSecrets,
  unusedSecrets,
];

/** What the manifests must go on holding for the sake of the releases that were generated into the same folder. */
import { join } from 'node:path';
import type { InstallationTarget, KubernetesObject, ResourceType } from '@steersman/core';
import { MutatingWebhookConfiguration, ValidatingWebhookConfiguration } from '@steersman/core/kinds';
import { qualifiedName, type Rule } from '@steersman/core/tooling';
import { parseAllDocuments } from 'yaml';
import type { Loaded } from '../entry.ts';
import { CommandError } from '../errors.ts';
import { headerFor, readText } from '../generated-files.ts';
import { toYaml } from '../yaml-output.ts';

const RECORD = 'earlier-releases.yaml';

/** The kinds of the two configurations that an operator's webhooks may have. */
export const WEBHOOK_CONFIGURATIONS: ResourceType<KubernetesObject & { webhooks?: unknown[] }>[] = [
  MutatingWebhookConfiguration,
  ValidatingWebhookConfiguration,
];

/** The name of both. */
export function webhookConfigurationNameOf({ name, namespace }: InstallationTarget): string {
  return `${name}.${namespace}`;
}

/** A release, completed with what earlier ones make necessary. */
export interface WithEarlierReleases {
  /** Its access includes the rights that are kept. */
  readonly loaded: Loaded;
  /** Empty configurations in place of those that an earlier release had. `kubectl apply` would leave the old ones in force. */
  readonly emptiedWebhooks: KubernetesObject[];
  /** The kinds on which rights are kept. */
  readonly keptKinds: string[];
  /** The record for the next release, by its path in the folder. */
  readonly files: Record<string, string>;
}

/** Reads the record in a folder of generated manifests. Without a folder, there are no earlier releases. */
export function withEarlierReleases(
  loaded: Loaded,
  target: InstallationTarget,
  folder: string | undefined,
): WithEarlierReleases {
  const { core, operator } = loaded;
  const earlier = folder === undefined ? {} : recordIn(folder, target);
  const { kept, record } = core.keptRightsOf(operator, earlier.rights ?? [], join(folder ?? '', RECORD));
  const accessOf: typeof core.accessOf = (each, place, leaseName, watched) =>
    core.accessOf(each, place, leaseName, watched, kept);
  const hasWebhooks = core.describeOperator(operator, target).objects.some(isWebhookConfiguration);
  const metadata = { name: webhookConfigurationNameOf(target) };
  const emptied = earlier.webhooks && !hasWebhooks ? WEBHOOK_CONFIGURATIONS : [];
  return {
    loaded: { ...loaded, core: { ...core, accessOf } },
    emptiedWebhooks: emptied.map(({ apiVersion, kind }) => ({ apiVersion, kind, metadata })),
    keptKinds: [...new Set(kept.map(({ resource }) => qualifiedName(resource)))],
    files: { [RECORD]: toYaml({ rights: record, webhooks: hasWebhooks || emptied.length > 0 }) },
  };
}

/** Release 0.1.0 wrote no record, so its manifests stand in for one. */
function recordIn(folder: string, target: InstallationTarget): { rights?: unknown; webhooks?: unknown } {
  const [record] = documentsIn<object>(join(folder, RECORD));
  if (record) return record;
  const roles = documentsIn<KubernetesObject & { rules?: Rule[] }>(join(folder, 'rbac.yaml'));
  const rights = roles.flatMap(({ metadata: { name, namespace }, rules = [] }) => {
    const namespaces = namespace === undefined ? 'all' : name === target.name ? 'current' : [namespace];
    return rules.flatMap(({ apiGroups: [group], resources, resourceNames, verbs }) =>
      resources
        .filter((plural) => !resourceNames && !plural.includes('/'))
        .map((plural) => ({ group, plural, verbs, namespaces })),
    );
  });
  const extensions = documentsIn<KubernetesObject>(join(folder, 'extensions.yaml'));
  return { rights, webhooks: extensions.some(isWebhookConfiguration) };
}

/** The documents in a generated file. Any other file, or a missing one, has none. */
function documentsIn<T>(path: string): T[] {
  const text = readText(path);
  return (text?.startsWith(headerFor('manifests', '#')) ? parseAllDocuments(text) : []).flatMap(
    (document) => {
      const [error] = document.errors;
      if (error)
        throw new CommandError(`${path} is damaged. Restore it, or add --forget-earlier. ${error.message}`);
      return (document.toJS() as T | null) ?? [];
    },
  );
}

/** Whether the object is one of the two kinds of webhook configuration. */
export function isWebhookConfiguration(object: KubernetesObject): boolean {
  return WEBHOOK_CONFIGURATIONS.some(({ kind }) => kind === object.kind);
}

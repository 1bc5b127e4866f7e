import type { JsonPatchOperation, KubernetesObject } from '@steersman/core';
import { jsonCopy, valueAt } from '@steersman/core/extension';
import type { WebhookEntry } from '../admission/configurations.ts';

/** Each `clientConfig` of a webhook configuration or a CRD, with the way to it. */
export function clientConfigsIn(
  object: KubernetesObject | undefined,
): (WebhookEntry['clientConfig'] & { path: string[] })[] {
  const webhooks = (valueAt(object, ['webhooks']) ?? []) as unknown[];
  const paths = [
    ['spec', 'conversion', 'webhook'],
    ...webhooks.map((_, index) => ['webhooks', String(index)]),
  ];
  return paths.flatMap((parent) => {
    const path = [...parent, 'clientConfig'];
    const config = valueAt(object, path) as WebhookEntry['clientConfig'] | undefined;
    return config ? [{ ...config, path }] : [];
  });
}

const CONVERSION_BUNDLE = ['fieldsV1', 'f:spec', 'f:conversion', 'f:webhook', 'f:clientConfig', 'f:caBundle'];

/**
 * The patch after which no field manager owns the `caBundle` that was patched into a CRD. A server-side apply keeps
 * what others own, so the manifests of a release without a conversion webhook would leave the bundle, and be refused.
 * A bundle with no owner stays while the manifests have the webhook, and goes with it.
 */
export function disownConversionBundle({ metadata }: KubernetesObject): JsonPatchOperation[] {
  const entries = jsonCopy(metadata.managedFields ?? []);
  const index = entries.findIndex(
    (entry) => entry.operation === 'Update' && valueAt(entry, CONVERSION_BUNDLE),
  );
  if (index < 0) return [];
  // An empty set would mean that the parent field is owned, so each parent that holds nothing else goes too.
  const path = [...CONVERSION_BUNDLE];
  while (path.length > 1 && Object.keys(valueAt(entries[index], path.slice(0, -1)) as object).length === 1)
    path.pop();
  const field = path.pop() as string;
  if (path.length === 0) entries.splice(index, 1);
  else Reflect.deleteProperty(valueAt(entries[index], path) as object, field);
  // A "remove" would be refused as invalid, and not as a conflict, if another replica had been quicker.
  return [{ op: 'add', path: '/metadata/managedFields', value: entries }];
}

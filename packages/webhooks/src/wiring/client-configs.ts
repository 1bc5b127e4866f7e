import type { KubernetesObject } from '@steersman/core';
import { valueAt } from '@steersman/core/internal';
import type { WebhookEntry } from '../admission/types.ts';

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

import {
  isApiError,
  type InstallationTarget,
  type KubernetesClient,
  type KubernetesObject,
} from '@steersman/core';
import {
  isWebhookConfiguration,
  WEBHOOK_CONFIGURATIONS,
  webhookConfigurationNameOf,
} from '../manifests/earlier-releases.ts';

/** A line for each of the operator's webhook configurations that the planned objects would leave in force, unanswered. */
export async function findStrandedWebhooks(
  client: KubernetesClient,
  target: InstallationTarget,
  planned: readonly KubernetesObject[],
): Promise<string[]> {
  if (planned.some(isWebhookConfiguration)) return [];
  const name = webhookConfigurationNameOf(target);
  const lines: string[] = [];
  for (const type of WEBHOOK_CONFIGURATIONS) {
    const stored = await client.get(type, name).catch((error: unknown) => {
      if (!isApiError(error, 403)) throw error;
    });
    // Helm removes what a release no longer has.
    if (!stored?.webhooks?.length || stored.metadata.labels?.['app.kubernetes.io/managed-by'] === 'Helm')
      continue;
    lines.push(
      `${type.kind} ${name}: nothing would answer its webhooks, so it would refuse writes. Delete it, or pass ` +
        '--manifests with the folder that the installed release was generated into.',
    );
  }
  return lines;
}

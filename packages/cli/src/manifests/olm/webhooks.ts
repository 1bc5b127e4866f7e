import { createHash } from 'node:crypto';
import type { InstallationTarget } from '@steersman/core';
import type { CustomResourceDefinition, MutatingWebhookConfiguration } from '@steersman/core/kinds';
import { CommandError } from '../../errors.ts';
import { isWebhookConfiguration } from '../earlier-releases.ts';
import type { Objects } from '../objects.ts';
import { olmServiceOf } from './conventions.ts';

type Webhook = NonNullable<MutatingWebhookConfiguration['webhooks']>[number];

const TYPES: Partial<Record<string, string>> = {
  MutatingWebhookConfiguration: 'MutatingAdmissionWebhook',
  ValidatingWebhookConfiguration: 'ValidatingAdmissionWebhook',
};

/** Whether a webhook converts the CRD's versions. */
export function isConverted({ spec }: CustomResourceDefinition): boolean {
  return spec.conversion?.webhook !== undefined;
}

/** The operator's admission and conversion webhooks, as a ClusterServiceVersion describes them. */
export function webhookDefinitionsOf({ extensions, crds }: Objects, target: InstallationTarget): object[] {
  const configurations = extensions.filter(isWebhookConfiguration) as MutatingWebhookConfiguration[];
  const admission = configurations.flatMap(({ kind, webhooks = [] }) =>
    webhooks.map(({ name, clientConfig, namespaceSelector, matchConditions, ...rest }) => {
      if (namespaceSelector || matchConditions) {
        throw new CommandError(
          `OLM would drop the namespaceSelector and the matchConditions of the webhook ${name}. ` +
            'Have its extension leave them out if OLM_CERTIFICATE_FOLDER is set.',
        );
      }
      return { type: TYPES[kind], ...addressOf(name, clientConfig, target), ...rest };
    }),
  );
  const conversion = crds.flatMap(({ metadata: { name }, spec }) => {
    const { clientConfig, conversionReviewVersions } = spec.conversion?.webhook ?? {};
    if (!clientConfig) return [];
    return {
      type: 'ConversionWebhook',
      ...addressOf(`convert.${name}`, clientConfig, target),
      conversionCRDs: [name],
      admissionReviewVersions: conversionReviewVersions,
      sideEffects: 'None',
    };
  });
  return [...admission, ...conversion];
}

/**
 * The CRD with its conversion pointed at OLM's Service. OLM fills in the real namespace and the `caBundle`, but only
 * some seconds after it has replaced the CRD. Without a webhook meanwhile, objects would be stored unconverted.
 */
export function withOlmService(
  crd: CustomResourceDefinition,
  { name }: InstallationTarget,
): CustomResourceDefinition {
  const copy = structuredClone(crd);
  const service = copy.spec.conversion?.webhook?.clientConfig?.service;
  if (service) service.name = olmServiceOf(name);
  return copy;
}

function addressOf(name: string, { service }: Webhook['clientConfig'], target: InstallationTarget) {
  if (!service)
    throw new CommandError(`OLM cannot install the webhook ${name}, which has a URL. Give it a Service.`);
  // The name becomes a label's value, so it has 63 characters at most. It needs three parts, and must be unique.
  const digest = createHash('sha256').update(`${target.name} ${name} ${service.path}`).digest('hex');
  const parts = name.split('.', 2).map((part) => part.slice(0, 26).replace(/-+$/, ''));
  return {
    generateName: [...parts, digest.slice(0, 8)].join('.'),
    deploymentName: target.name,
    containerPort: service.port,
    targetPort: service.port,
    webhookPath: service.path,
  };
}

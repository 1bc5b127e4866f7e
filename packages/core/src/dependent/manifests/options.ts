import * as z from 'zod';
import type { Context } from '../../api/context.ts';
import { resourceTypeSchema } from '../../api/option-schemas.ts';
import type { MaybePromise } from '../../api/reconciler.ts';
import type { KubernetesObject, ObjectMeta, UntypedObject } from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { dependentName, optionsSchema, type KubernetesObjectOptions } from '../kubernetes/options.ts';

/** An object of any kind, as it stands in a YAML file. Its namespace defaults to the primary's. */
export type WholeManifest =
  | KubernetesObject
  | {
      readonly apiVersion: string;
      readonly kind: string;
      readonly metadata: ObjectMeta;
      readonly [field: string]: unknown;
    };

/** Options of a {@link ManifestsDependentResource}. Those that it shares with other dependents hold for each object. */
export interface ManifestsDependentOptions<P extends KubernetesObject> extends Pick<
  KubernetesObjectOptions<UntypedObject, P>,
  | 'adopt'
  | 'deletionPolicy'
  | 'namespaces'
  | 'onImmutableChange'
  | 'prune'
  | 'serviceAccount'
  | 'onAddFilter'
  | 'onUpdateFilter'
  | 'onDeleteFilter'
  | 'genericFilter'
> {
  /** Unique within the controller. It is recorded in each object, so that the dependent removes only its own. */
  name: string;
  /** The objects as they should be, in any order. Called on each run. */
  desired: (primary: P, context: Context<P>) => MaybePromise<readonly WholeManifest[]>;
  /** The kinds that `desired` may return, in any version. RBAC is generated for these. `[anyResource()]` by default. */
  kinds?: readonly ResourceType[];
}

/** Checks the options of a manifests dependent at run time. */
export function manifestsOptionsSchema(): z.ZodType {
  return optionsSchema
    .pick({
      desired: true,
      adopt: true,
      deletionPolicy: true,
      namespaces: true,
      onImmutableChange: true,
      prune: true,
      serviceAccount: true,
      onAddFilter: true,
      onUpdateFilter: true,
      onDeleteFilter: true,
      genericFilter: true,
    })
    .extend({ name: dependentName, kinds: z.array(resourceTypeSchema).min(1).optional() });
}

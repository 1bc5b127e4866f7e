import {
  ControllerConfiguration,
  ManifestsDependentResource,
  parseManifests,
  TerminalError,
  UpdateControl,
  Workflow,
  type Context,
  type Reconciler,
} from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';
import { Addon } from './addon.ts';

const objects = new ManifestsDependentResource({
  name: 'objects',
  // The account's roles decide what may be installed, and where.
  serviceAccount: ({ spec }: Addon) => spec.serviceAccount,
  namespaces: 'all',
  // A new release may change a Job or a selector. Volumes, Namespaces and CRDs are never recreated.
  onImmutableChange: 'recreate',
  async desired({ spec }: Addon, context) {
    const bundle = await context.get(ConfigMap, spec.configMap);
    // An empty list would uninstall the add-on. The ConfigMap's return causes a run, so no retry is needed.
    if (!bundle) throw new TerminalError(`The ConfigMap "${spec.configMap}" does not exist.`);
    // kubectl stores a file that is not UTF-8 as binary data.
    const binary = Object.entries(bundle.binaryData ?? {});
    return [
      ...Object.entries(bundle.data ?? {}).flatMap(([file, text]) => parseManifests(text, file)),
      ...binary.flatMap(([file, base64]) => parseManifests(Buffer.from(base64, 'base64'), file)),
    ];
  },
});

/** Installs the objects in a ConfigMap's files, and keeps them as those say. */
@ControllerConfiguration({
  resource: Addon,
  permissions: [{ resource: ConfigMap, verbs: ['get', 'list', 'watch'] }],
})
@Workflow({ dependents: [objects] })
export class AddonReconciler implements Reconciler<Addon> {
  reconcile(addon: Addon, context: Context<Addon>) {
    addon.status = { ...addon.status, objects: context.getSecondaryResources(objects).length };
    return UpdateControl.patchStatus(addon);
  }
}

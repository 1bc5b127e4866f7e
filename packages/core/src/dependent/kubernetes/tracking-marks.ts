/**
 * The labels and annotations by which a deployment tool records that it has applied an object. If a dependent inherits
 * them from its primary, the tool takes the dependent for its own. Most tools then miss it in Git, and prune it. Flux
 * prunes by an inventory, but `flux trace` and other tools go by its labels.
 */
const TRACKING_MARK = new RegExp(
  `^(${[
    String.raw`argocd\.argoproj\.io/(instance|tracking-id|installation-id)`,
    String.raw`(kustomize|helm)\.toolkit\.fluxcd\.io/(name|namespace)`,
    String.raw`resourceset\.fluxcd\.controlplane\.io/(name|namespace)`,
    String.raw`meta\.helm\.sh/release-(name|namespace)`,
    String.raw`applyset\.kubernetes\.io/.+`,
    String.raw`config\.k8s\.io/owning-inventory`,
    String.raw`(configmanagement|configsync)\.gke\.io/.+`,
    String.raw`kapp\.k14s\.io/(app|association|identity|original|original-diff-md5)`,
    String.raw`objectset\.rio\.cattle\.io/.+`,
  ].join('|')})$`,
);

/** It holds the whole object that it was applied to, so it is wrong on any copy, whatever that was made from. */
const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

/** Whether a label or annotation is such a mark. One that `desired` sets to a value of its own is meant to be there. */
export function isCopiedTrackingMark(
  key: string,
  value: string | undefined,
  ofPrimary: Readonly<Record<string, string>> | undefined,
): boolean {
  return key === LAST_APPLIED || (ofPrimary?.[key] === value && TRACKING_MARK.test(key));
}

/**
 * The label and annotations that mark an object as a managed dependent.
 * They are stored in clusters: every later release must still understand these names and formats.
 */

/** Label: the controller's field manager. A dependent's informer selects by it. */
export const MANAGED_BY_LABEL = 'steersman.dev/managed-by';

/** Annotation: the primary, as `[<namespace>/]<name>@<uid>`. */
export const OWNER_ANNOTATION = 'steersman.dev/owner';

/**
 * Annotation: the dependent and the object itself, as `<dependent>@[<namespace>/]<name>`.
 * A copy of the object under another name therefore does not pass for ours.
 */
export const DEPENDENT_ANNOTATION = 'steersman.dev/dependent';

/** Annotation: a hash of the desired state that was last applied. It never covers a Secret's values. */
export const HASH_ANNOTATION = 'steersman.dev/desired-hash';

/**
 * Annotation: `<kind>@<controller>`, on an object that holds no data. That controller deletes the object once its
 * dependent is gone. The kind is there because some controllers copy all annotations to an object of the same name.
 */
export const PRUNE_ANNOTATION = 'steersman.dev/prunable';

/** Annotation on a pod template or a bare Pod: stands for the content of the objects whose change rolls the pods. */
export const ROLLOUT_ANNOTATION = 'steersman.dev/inputs';

/**
 * Label on a workload, as `1.<pod template's annotation>.<keyed hash>`: tells whether that annotation still stands for
 * the content of its inputs. It is a label because a new annotation would raise a Deployment's generation.
 */
export const INPUTS_CHECK_LABEL = 'steersman.dev/inputs-check';

/** Annotation on a Secret that pods roll on: a random value that keys their check in place of the Secret's UID. */
export const INPUTS_KEY_ANNOTATION = 'steersman.dev/inputs-key';

/** Annotation on a Secret or an empty ConfigMap: the resourceVersion that it had before we changed only its metadata. */
export const CONTENT_VERSION_ANNOTATION = 'steersman.dev/content-version';

/** Annotation: as JSON, by each fixed field that has a token, a digest of the token that it was generated for. */
export const FIELD_TOKENS_ANNOTATION = 'steersman.dev/field-tokens';

/** Annotation on a primary, with its own UID as the value: it was deleted with the propagation policy `Orphan`. */
export const ORPHAN_ANNOTATION = 'steersman.dev/orphan-dependents';

/** Annotation on a primary, as `[<namespace>/]<name>@<uid>`: something that holds data was created for it. */
export const HAS_DATA_ANNOTATION = 'steersman.dev/has-data';

/** Label on an orphan marker: a digest of the controller's name. The watch of the markers selects by it. */
export const ORPHAN_MARKER_LABEL = 'steersman.dev/orphan-marker';

/** The name of a primary's orphan marker begins so. A digest of the controller's name and the primary's UID follow. */
export const ORPHAN_MARKER_PREFIX = 'steersman-orphan-marker-';

/** Annotation on a primary, which users set: with the value `true`, the controller leaves the primary alone. */
export const PAUSED_ANNOTATION = 'steersman.dev/paused';

/** The reason of `Ready` on a primary that has left a controller's selector. */
export const NOT_SELECTED_REASON = 'NotSelected';

/** Annotation on a primary: its finished Jobs that have a TTL, as JSON, by `<namespace>/<name>`. */
export const FINISHED_JOBS_ANNOTATION = 'steersman.dev/finished-jobs';

/** Annotation on a primary: as JSON, by `<dependent>@<field manager>`, the kinds that a manifests dependent has written. */
export const MANIFEST_KINDS_ANNOTATION = 'steersman.dev/manifest-kinds';

/**
 * Annotation on a Namespace or a CRD, followed by a digest of a primary's key: that primary shares the object with its
 * owner. The value is `[<namespace>/]<name>@<uid> <digest of its labels and annotations>`.
 */
export const SHARED_WITH_ANNOTATION_PREFIX = 'shared-with.steersman.dev/';

/** Annotation on a Job that has a TTL: a digest of the spec that it runs with. */
export const JOB_SPEC_ANNOTATION = 'steersman.dev/job-spec';

/** Label on a primary, followed by the Lease name: its shard, as `<index>-of-<count>`. */
export const SHARD_LABEL_PREFIX = 'shard.steersman.dev/';

/** Label on a dependent, followed by the Lease name: its primary's shard. It may be a primary in another shard itself. */
export const OWNER_SHARD_LABEL_PREFIX = 'owner-shard.steersman.dev/';

/** Annotation on a Lease: a random token of its holder's process, which tells apart two processes with one identity. */
export const HOLDER_ANNOTATION = 'steersman.dev/holder-process';

/** Annotation on a Lease: as JSON, the kinds of which each controller may have objects. */
export const INVENTORY_ANNOTATION = 'steersman.dev/inventory';

/** Label on all Leases of an operator, a leader's too: its Lease name. */
export const SHARD_GROUP_LABEL = 'steersman.dev/shard-group';

/** Annotation on the same Leases: all default Lease names of their holder, joined by commas, if it has several. */
export const LEASE_NAMES_ANNOTATION = 'steersman.dev/lease-names';

/** Label on the same Leases: the number of shards that their holder runs with. */
export const SHARD_COUNT_LABEL = 'steersman.dev/shard-count';

/**
 * Finalizer, followed by the controller's name without its version: on an object that its primaries refer to. Without a
 * Lease, the primaries list the kinds of those objects in an annotation of the same name.
 */
export const IN_USE_FINALIZER_PREFIX = 'in-use.steersman.dev/';

/** Annotation on a primary: as JSON, the members of its fleets in which it may have objects. */
export const MEMBERS_ANNOTATION = 'steersman.dev/members';

/** Annotation on a member's Secret: a random value that keys the proofs in the records of other namespaces' primaries. */
export const MEMBER_KEY_ANNOTATION = 'steersman.dev/member-key';

/** Annotation on a primary, which users set: the members, joined by commas, that are gone for good. */
export const ABANDON_MEMBERS_ANNOTATION = 'steersman.dev/abandon-members';

/**
 * In a member of a fleet, an object records its dependent as `member:<namespace>/<Secret>:<fleet>:<dependent>`. So two
 * members that are one cluster, or a member that is the operator's own cluster, do not prune each other's objects.
 */
export const MEMBER_MARK_PREFIX = 'member:';

/** Finalizer: keeps an external dependent's state object until its resources are gone, whatever deletes it. */
export const STATE_FINALIZER = 'steersman.dev/external-state';

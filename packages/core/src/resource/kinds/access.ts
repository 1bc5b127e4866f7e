// The API groups for authentication, authorization, admission and flow control.
import type * as models from '@kubernetes/client-node';
import type { BuiltIn } from '../wire.ts';
import { builtIn } from './built-in.ts';
import type { V1PodCertificateRequest } from './newer-models.ts';

/** MutatingAdmissionPolicy in `admissionregistration.k8s.io/v1`, cluster-scoped. It needs Kubernetes 1.36. */
export const MutatingAdmissionPolicy = /* @__PURE__ */ builtIn<MutatingAdmissionPolicy>(
  'admissionregistration.k8s.io/v1',
  'MutatingAdmissionPolicy',
  'Cluster',
);
export interface MutatingAdmissionPolicy extends BuiltIn<
  models.V1beta1MutatingAdmissionPolicy,
  'admissionregistration.k8s.io/v1',
  'MutatingAdmissionPolicy'
> {}

/** MutatingAdmissionPolicyBinding in `admissionregistration.k8s.io/v1`, cluster-scoped. It needs Kubernetes 1.36. */
export const MutatingAdmissionPolicyBinding = /* @__PURE__ */ builtIn<MutatingAdmissionPolicyBinding>(
  'admissionregistration.k8s.io/v1',
  'MutatingAdmissionPolicyBinding',
  'Cluster',
);
export interface MutatingAdmissionPolicyBinding extends BuiltIn<
  models.V1beta1MutatingAdmissionPolicyBinding,
  'admissionregistration.k8s.io/v1',
  'MutatingAdmissionPolicyBinding'
> {}

/** MutatingWebhookConfiguration in `admissionregistration.k8s.io/v1`, cluster-scoped. */
export const MutatingWebhookConfiguration = /* @__PURE__ */ builtIn<MutatingWebhookConfiguration>(
  'admissionregistration.k8s.io/v1',
  'MutatingWebhookConfiguration',
  'Cluster',
);
export interface MutatingWebhookConfiguration extends BuiltIn<
  models.V1MutatingWebhookConfiguration,
  'admissionregistration.k8s.io/v1',
  'MutatingWebhookConfiguration'
> {}

/** ValidatingAdmissionPolicy in `admissionregistration.k8s.io/v1`, cluster-scoped. */
export const ValidatingAdmissionPolicy = /* @__PURE__ */ builtIn<ValidatingAdmissionPolicy>(
  'admissionregistration.k8s.io/v1',
  'ValidatingAdmissionPolicy',
  'Cluster',
);
export interface ValidatingAdmissionPolicy extends BuiltIn<
  models.V1ValidatingAdmissionPolicy,
  'admissionregistration.k8s.io/v1',
  'ValidatingAdmissionPolicy'
> {}

/** ValidatingAdmissionPolicyBinding in `admissionregistration.k8s.io/v1`, cluster-scoped. */
export const ValidatingAdmissionPolicyBinding = /* @__PURE__ */ builtIn<ValidatingAdmissionPolicyBinding>(
  'admissionregistration.k8s.io/v1',
  'ValidatingAdmissionPolicyBinding',
  'Cluster',
);
export interface ValidatingAdmissionPolicyBinding extends BuiltIn<
  models.V1ValidatingAdmissionPolicyBinding,
  'admissionregistration.k8s.io/v1',
  'ValidatingAdmissionPolicyBinding'
> {}

/** ValidatingWebhookConfiguration in `admissionregistration.k8s.io/v1`, cluster-scoped. */
export const ValidatingWebhookConfiguration = /* @__PURE__ */ builtIn<ValidatingWebhookConfiguration>(
  'admissionregistration.k8s.io/v1',
  'ValidatingWebhookConfiguration',
  'Cluster',
);
export interface ValidatingWebhookConfiguration extends BuiltIn<
  models.V1ValidatingWebhookConfiguration,
  'admissionregistration.k8s.io/v1',
  'ValidatingWebhookConfiguration'
> {}

/** SelfSubjectReview in `authentication.k8s.io/v1`, cluster-scoped. */
export const SelfSubjectReview = /* @__PURE__ */ builtIn<SelfSubjectReview>(
  'authentication.k8s.io/v1',
  'SelfSubjectReview',
  'Cluster',
);
export interface SelfSubjectReview extends BuiltIn<
  models.V1SelfSubjectReview,
  'authentication.k8s.io/v1',
  'SelfSubjectReview'
> {}

/** TokenReview in `authentication.k8s.io/v1`, cluster-scoped. */
export const TokenReview = /* @__PURE__ */ builtIn<TokenReview>(
  'authentication.k8s.io/v1',
  'TokenReview',
  'Cluster',
);
export interface TokenReview extends BuiltIn<
  models.V1TokenReview,
  'authentication.k8s.io/v1',
  'TokenReview'
> {}

/** LocalSubjectAccessReview in `authorization.k8s.io/v1`. */
export const LocalSubjectAccessReview = /* @__PURE__ */ builtIn<LocalSubjectAccessReview>(
  'authorization.k8s.io/v1',
  'LocalSubjectAccessReview',
);
export interface LocalSubjectAccessReview extends BuiltIn<
  models.V1LocalSubjectAccessReview,
  'authorization.k8s.io/v1',
  'LocalSubjectAccessReview'
> {}

/** SelfSubjectAccessReview in `authorization.k8s.io/v1`, cluster-scoped. */
export const SelfSubjectAccessReview = /* @__PURE__ */ builtIn<SelfSubjectAccessReview>(
  'authorization.k8s.io/v1',
  'SelfSubjectAccessReview',
  'Cluster',
);
export interface SelfSubjectAccessReview extends BuiltIn<
  models.V1SelfSubjectAccessReview,
  'authorization.k8s.io/v1',
  'SelfSubjectAccessReview'
> {}

/** SelfSubjectRulesReview in `authorization.k8s.io/v1`, cluster-scoped. */
export const SelfSubjectRulesReview = /* @__PURE__ */ builtIn<SelfSubjectRulesReview>(
  'authorization.k8s.io/v1',
  'SelfSubjectRulesReview',
  'Cluster',
);
export interface SelfSubjectRulesReview extends BuiltIn<
  models.V1SelfSubjectRulesReview,
  'authorization.k8s.io/v1',
  'SelfSubjectRulesReview'
> {}

/** SubjectAccessReview in `authorization.k8s.io/v1`, cluster-scoped. */
export const SubjectAccessReview = /* @__PURE__ */ builtIn<SubjectAccessReview>(
  'authorization.k8s.io/v1',
  'SubjectAccessReview',
  'Cluster',
);
export interface SubjectAccessReview extends BuiltIn<
  models.V1SubjectAccessReview,
  'authorization.k8s.io/v1',
  'SubjectAccessReview'
> {}

/** CertificateSigningRequest in `certificates.k8s.io/v1`, cluster-scoped. */
export const CertificateSigningRequest = /* @__PURE__ */ builtIn<CertificateSigningRequest>(
  'certificates.k8s.io/v1',
  'CertificateSigningRequest',
  'Cluster',
);
export interface CertificateSigningRequest extends BuiltIn<
  models.V1CertificateSigningRequest,
  'certificates.k8s.io/v1',
  'CertificateSigningRequest'
> {}

/** ClusterTrustBundle in `certificates.k8s.io/v1`, cluster-scoped. It needs Kubernetes 1.37. */
export const ClusterTrustBundle = /* @__PURE__ */ builtIn<ClusterTrustBundle>(
  'certificates.k8s.io/v1',
  'ClusterTrustBundle',
  'Cluster',
);
export interface ClusterTrustBundle extends BuiltIn<
  models.V1beta1ClusterTrustBundle,
  'certificates.k8s.io/v1',
  'ClusterTrustBundle'
> {}

/** PodCertificateRequest in `certificates.k8s.io/v1`. It needs Kubernetes 1.37. */
export const PodCertificateRequest = /* @__PURE__ */ builtIn<PodCertificateRequest>(
  'certificates.k8s.io/v1',
  'PodCertificateRequest',
);
export interface PodCertificateRequest extends BuiltIn<
  V1PodCertificateRequest,
  'certificates.k8s.io/v1',
  'PodCertificateRequest'
> {}

/** FlowSchema in `flowcontrol.apiserver.k8s.io/v1`, cluster-scoped. */
export const FlowSchema = /* @__PURE__ */ builtIn<FlowSchema>(
  'flowcontrol.apiserver.k8s.io/v1',
  'FlowSchema',
  'Cluster',
);
export interface FlowSchema extends BuiltIn<
  models.V1FlowSchema,
  'flowcontrol.apiserver.k8s.io/v1',
  'FlowSchema'
> {}

/** PriorityLevelConfiguration in `flowcontrol.apiserver.k8s.io/v1`, cluster-scoped. */
export const PriorityLevelConfiguration = /* @__PURE__ */ builtIn<PriorityLevelConfiguration>(
  'flowcontrol.apiserver.k8s.io/v1',
  'PriorityLevelConfiguration',
  'Cluster',
);
export interface PriorityLevelConfiguration extends BuiltIn<
  models.V1PriorityLevelConfiguration,
  'flowcontrol.apiserver.k8s.io/v1',
  'PriorityLevelConfiguration'
> {}

/** ClusterRole in `rbac.authorization.k8s.io/v1`, cluster-scoped. */
export const ClusterRole = /* @__PURE__ */ builtIn<ClusterRole>(
  'rbac.authorization.k8s.io/v1',
  'ClusterRole',
  'Cluster',
);
export interface ClusterRole extends BuiltIn<
  models.V1ClusterRole,
  'rbac.authorization.k8s.io/v1',
  'ClusterRole'
> {}

/** ClusterRoleBinding in `rbac.authorization.k8s.io/v1`, cluster-scoped. */
export const ClusterRoleBinding = /* @__PURE__ */ builtIn<ClusterRoleBinding>(
  'rbac.authorization.k8s.io/v1',
  'ClusterRoleBinding',
  'Cluster',
);
export interface ClusterRoleBinding extends BuiltIn<
  models.V1ClusterRoleBinding,
  'rbac.authorization.k8s.io/v1',
  'ClusterRoleBinding'
> {}

/** Role in `rbac.authorization.k8s.io/v1`. */
export const Role = /* @__PURE__ */ builtIn<Role>('rbac.authorization.k8s.io/v1', 'Role');
export interface Role extends BuiltIn<models.V1Role, 'rbac.authorization.k8s.io/v1', 'Role'> {}

/** RoleBinding in `rbac.authorization.k8s.io/v1`. */
export const RoleBinding = /* @__PURE__ */ builtIn<RoleBinding>(
  'rbac.authorization.k8s.io/v1',
  'RoleBinding',
);
export interface RoleBinding extends BuiltIn<
  models.V1RoleBinding,
  'rbac.authorization.k8s.io/v1',
  'RoleBinding'
> {}

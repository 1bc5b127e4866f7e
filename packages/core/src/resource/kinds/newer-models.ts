// The kinds whose stable version differs from any that client-node 1 has. client-node 2 does not load on Node 20.
import type { V1Condition, V1DeviceTaint } from '@kubernetes/client-node';

/** A kubelet's request for a certificate for one of its Pods. */
export interface V1PodCertificateRequest {
  spec: {
    signerName: string;
    podName: string;
    podUID: string;
    serviceAccountName: string;
    serviceAccountUID: string;
    nodeName: string;
    nodeUID: string;
    /** In base64. */
    stubPKCS10Request: string;
    maxExpirationSeconds?: number;
    unverifiedUserAnnotations?: Record<string, string>;
  };
  status?: {
    conditions?: V1Condition[];
    certificateChain?: string;
    notBefore?: string;
    beginRefreshAt?: string;
    notAfter?: string;
  };
}

/** Adds a taint to the devices that it selects. */
export interface V1DeviceTaintRule {
  spec: { taint: V1DeviceTaint; deviceSelector?: { driver?: string; pool?: string; device?: string } };
  status?: { conditions?: V1Condition[] };
}

/** Has every object of a resource rewritten in its current storage version. */
export interface V1StorageVersionMigration {
  spec?: { resource: { group: string; resource: string } };
  status?: { conditions?: V1Condition[]; resourceVersion?: string };
}

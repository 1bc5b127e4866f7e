import {
  ExternalDependentResource,
  KubernetesDependentResource,
  PendingOperation,
  RateLimiter,
  ReadOnlyDependentResource,
  ReferencedDependentResource,
  ReferrersDependentResource,
  UpdateControl,
  type Duration,
  type Operator,
} from '@steersman/core';
import { Secret } from '@steersman/core/kinds';
import { cloudClient } from './cloud-client.ts';
import { Bucket, BucketUser } from './resources.ts';

/** Where the cloud is, and how hard it may be pressed. */
export interface CloudOptions {
  url: string;
  maxCallsPerSecond: number;
  /** Tests poll faster than the default. */
  period?: Duration;
}

/** Registers the controllers of Buckets and BucketUsers. */
export function registerBuckets(
  operator: Operator,
  { url, maxCallsPerSecond, period }: CloudOptions,
): Operator {
  const cloud = cloudClient(url);
  const rateLimiter = new RateLimiter({ maxCalls: maxCallsPerSecond });
  const credentials = new ReferencedDependentResource(Secret, {
    name: 'credentials',
    reference: ({ spec }: Bucket | BucketUser) => spec.credentials,
  });

  const bucket = new ExternalDependentResource({
    name: 'bucket',
    credentials,
    rateLimiter,
    period,
    desired: ({ spec }: Bucket) => ({ sizeGb: spec.sizeGb }),
    fetch: (_, call) => cloud.getBucket(call.recorded, call),
    state: { in: Secret, of: ({ id }) => id },
    create: async (desired, call) => new PendingOperation(await cloud.beginBucket(desired, call)),
    fetchOperation: (id, call) => cloud.getOperation(id, call),
    update: ({ id }, { sizeGb }, call) => cloud.resizeBucket(id, sizeGb, call),
    delete: ({ id }, call) => cloud.deleteBucket(id, call),
    importId: ({ spec }) => spec.importId,
    observeOnly: ({ spec }) => spec.observeOnly,
  });
  const users = new ReferrersDependentResource(BucketUser, { reference: ({ spec }) => spec.bucket });

  operator.register(
    {
      reconcile(primary, { workflow }) {
        const actual = workflow.resultOf(bucket)?.resource;
        if (actual) primary.status = { ...primary.status, id: actual.id, sizeGb: actual.sizeGb };
        return UpdateControl.patchStatus(primary);
      },
    },
    { resource: Bucket, workflow: { dependents: [bucket, users] } },
  );

  const parent = new ReadOnlyDependentResource(Bucket, {
    primaryToSecondaryMapper: ({ spec }: BucketUser) => spec.bucket,
  });
  const user = new ExternalDependentResource({
    name: 'user',
    credentials,
    rateLimiter,
    period,
    desired: ({ spec }: BucketUser, { workflow }) => ({
      bucket: workflow.resultOf(parent)?.resource?.status?.id ?? '',
      access: spec.access,
    }),
    fetch(_, call) {
      const [bucketId = '', id = ''] = call.recorded.split('/');
      return cloud.findUser(bucketId, id, call);
    },
    state: { in: Secret, of: (actual) => `${actual.bucket}/${actual.id}` },
    secret: { fields: ['key'], reissue: (actual, call) => cloud.replaceKey(actual, call) },
    create: (desired, call) => cloud.createUser(desired, call),
    update: (actual, { access }, call) => cloud.setAccess(actual, access, call),
    delete: (actual, call) => cloud.deleteUser(actual, call),
  });
  const login = new KubernetesDependentResource(Secret, {
    name: 'login',
    desired(_: BucketUser, { workflow }) {
      const { bucket: bucketId = '', id = '', key = '' } = workflow.resultOf(user)?.resource ?? {};
      return { stringData: { bucket: bucketId, user: id, key } };
    },
  });

  return operator.register(
    {
      reconcile(primary, { workflow }) {
        const actual = workflow.resultOf(user)?.resource;
        if (actual) primary.status = { ...primary.status, id: actual.id };
        return UpdateControl.patchStatus(primary);
      },
    },
    {
      resource: BucketUser,
      workflow: {
        dependents: [
          {
            dependent: parent,
            readyPostcondition: (actual) => ({
              met: actual?.status?.id !== undefined,
              message: 'it does not exist yet',
            }),
          },
          { dependent: user, dependsOn: [parent] },
          { dependent: login, dependsOn: [user] },
        ],
      },
    },
  );
}

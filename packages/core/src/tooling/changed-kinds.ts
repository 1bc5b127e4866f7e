import { ApiError, isApiError } from '../client/errors.ts';
import { readObject } from '../client/reads.ts';
import type { ApiRequest, ApiResponse } from '../client/transport/exchange.ts';
import { previewApply } from '../dependent/kubernetes/apply-preview.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { jsonEqual } from '../util/json.ts';
import { isDefinition, kindAt } from './planned-kinds.ts';

type Send = (request: ApiRequest) => Promise<ApiResponse>;

/** The codes with which the server refuses an object for its schema. An undeclared field in an apply is a 500. */
const SCHEMA_REFUSALS = [400, 422, 500];

/** Lets a plan go on past a change to a CRD, although the server still judges objects by the stored one. */
export class ChangedKinds {
  /** The versions that the server really serves, by the name of each changed CRD. */
  readonly #served = new Map<string, string[]>();

  /** Notes an object that would be changed. */
  add(before: KubernetesObject, after: KubernetesObject): void {
    if (!isDefinition(before) || !isDefinition(after) || jsonEqual(before.spec.versions, after.spec.versions))
      return;
    const versions = before.spec.versions.filter(({ served }) => served).map(({ name }) => name);
    this.#served.set(before.metadata.name, versions);
  }

  /**
   * Answers a read or a dry run as if the planned CRDs were stored. A version that is not served yet shows the objects
   * of one that is. An apply that the stored CRD cannot take is worked out here, without the server's check.
   */
  async send(request: ApiRequest, send: Send): Promise<ApiResponse> {
    const { definitionName, version } = kindAt(request.path);
    const served = this.#served.get(definitionName);
    if (!served?.[0]) return send(request);
    const isServed = served.includes(version);
    const path = isServed
      ? request.path
      : request.path.replace(/^(\/apis\/[^/]+\/)[^/]+/, (_, group: string) => group + served[0]);
    if (!request.contentType?.includes('apply')) return send({ ...request, path });
    try {
      if (isServed) return await send(request);
    } catch (error) {
      if (!isApiError(error) || !SCHEMA_REFUSALS.includes(error.code)) throw error;
    }
    return applyUnchecked({ ...request, path }, send);
  }
}

async function applyUnchecked({ path: url, body = '' }: ApiRequest, send: Send): Promise<ApiResponse> {
  const [path = '', query] = url.split('?');
  const applied = JSON.parse(body) as KubernetesObject;
  const stored = await readObject<KubernetesObject>({ send }, path);
  if (!stored) return { status: 201, body: Buffer.from(body) };
  // The lock is what keeps a creation off the object of another.
  const { resourceVersion = stored.metadata.resourceVersion } = applied.metadata;
  if (resourceVersion !== stored.metadata.resourceVersion)
    throw new ApiError({ code: 409, reason: 'Conflict', message: 'The object has been modified.' });
  const fieldManager = new URLSearchParams(query).get('fieldManager') ?? '';
  const after = previewApply(stored, applied, stored.metadata.managedFields ?? [], fieldManager);
  return { status: 200, body: Buffer.from(JSON.stringify(after)) };
}

import type { Clock, KubernetesClient, KubernetesObject, Logger } from '@steersman/core';
import {
  changesBetween,
  field,
  finishesWithin,
  isJsonObject,
  isShardLabel,
  jsonCopy,
  jsonEqual,
  MAX_DEPTH,
  parseObject,
  patchForEdits,
  setField,
  toError,
  valueAt,
  withinDepthLimit,
  type JsonObject,
} from '@steersman/core/extension';
import { ExactJson } from '../server/exact-json.ts';
import { parseJson, readBody, Refusal } from '../server/request-body.ts';
import type { Route } from '../server/webhook-server.ts';
import { scaledPath, type Hook } from './hook.ts';
import { schemaProblems, type Problem } from './schema-problems.ts';
import type { AdmissionRequest, Operation, UserInfo } from './types.ts';

/** What handlers work with. */
export interface Surroundings {
  readonly client: KubernetesClient;
  readonly log: Logger;
  readonly clock: Clock;
}

/** The `request` of an AdmissionReview. */
export interface Incoming {
  readonly uid: string;
  readonly operation: Operation;
  readonly name?: string;
  readonly namespace?: string;
  readonly subResource?: string;
  readonly userInfo: UserInfo;
  readonly dryRun?: boolean;
  readonly object: KubernetesObject | null;
  readonly oldObject: KubernetesObject | null;
}

const ENVELOPE = { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview' };
/** The review and its `request` stand around each object. */
const ENVELOPE_LEVELS = 2;
const MAX_REPORTED_PROBLEMS = 50;

/** Answers each AdmissionReview with what `decide` makes of its request. */
export function reviewRoute(
  decide: (request: Incoming, json: ExactJson, onFailure?: () => void) => Promise<object> | object,
): Route {
  return async (message, _response, onFailure) => {
    const json = new ExactJson(ENVELOPE_LEVELS);
    const request = requestIn(parseJson(json, await readBody(message)));
    return JSON.stringify({
      ...ENVELOPE,
      response: { uid: request.uid, ...(await decide(request, json, onFailure)) },
    });
  };
}

/** Serves one admission webhook. It admits the requests that `isExempt` chooses without asking the handler. */
export function admissionRoute(
  hook: Hook,
  surroundings: Surroundings,
  isExempt?: (request: Incoming) => boolean,
): Route {
  return reviewRoute((request, json, onFailure) =>
    changesOnlyShardLabels(request) || isExempt?.(request)
      ? { allowed: true }
      : new Review(hook, request, surroundings).decide(json, onFailure),
  );
}

/**
 * Whether an update changes only shard labels, in which case no handler sees it. A stored object that today's rules
 * refuse still needs its shard label, or no replica would reconcile it or clean up after it. Admitting the label is
 * safe, because the name decides the shard, not the label.
 */
function changesOnlyShardLabels({ object, oldObject }: Incoming): boolean {
  if (!object || !oldObject) return false;
  const labelsOf = ({ metadata }: KubernetesObject): object => metadata.labels ?? {};
  const labelChanges = changesBetween(labelsOf(oldObject), labelsOf(object));
  const rest = (whole: KubernetesObject): object => ({
    ...whole,
    metadata: { ...whole.metadata, labels: undefined, managedFields: undefined },
  });
  return (
    labelChanges.length > 0 &&
    labelChanges.every(({ path }) => isShardLabel(path[0] ?? '')) &&
    jsonEqual(rest(oldObject), rest(object))
  );
}

function requestIn(review: unknown): Incoming {
  const request = field(review, 'request');
  if (field(review, 'apiVersion') !== ENVELOPE.apiVersion || !isJsonObject(request))
    throw new Refusal(400, `Expected an AdmissionReview of ${ENVELOPE.apiVersion} with a "request".`);
  const { uid, operation, userInfo } = request;
  const lacksObject = (key: string): boolean => !isJsonObject(valueAt(request, [key, 'metadata']));
  const wrong =
    (typeof uid !== 'string' && 'uid') ||
    (operation !== 'CREATE' && operation !== 'UPDATE' && operation !== 'DELETE' && 'operation') ||
    (!isJsonObject(userInfo) && 'userInfo') ||
    (operation !== 'DELETE' && lacksObject('object') && 'object') ||
    (operation !== 'CREATE' && lacksObject('oldObject') && 'oldObject');
  if (wrong) throw new Refusal(400, `"request.${wrong}" of the AdmissionReview is missing or wrong.`);
  return request as unknown as Incoming;
}

/** One request on its way through a hook. It is also what the handler is given. */
class Review implements AdmissionRequest<KubernetesObject> {
  readonly operation: Operation;
  readonly subresource: string | undefined;
  readonly user: UserInfo;
  readonly dryRun: boolean;
  oldObject: KubernetesObject | undefined;
  readonly deny = (message: string, path?: string): void =>
    void this.#problems.push({ message, field: path });
  // The API server drops a warning that holds a control character.
  readonly warn = (message: string): void => void this.#warnings.push(message.replace(/\p{Cc}+/gu, ' '));
  readonly #hook: Hook;
  readonly #request: Incoming;
  readonly #surroundings: Surroundings;
  readonly #warnings: string[] = [];
  #problems: Problem[] = [];
  #patch: object[] = [];
  #timeout: AbortController | undefined;

  constructor(hook: Hook, request: Incoming, surroundings: Surroundings) {
    this.#hook = hook;
    this.#request = request;
    this.#surroundings = surroundings;
    this.operation = request.operation;
    this.subresource = request.subResource || undefined;
    this.user = request.userInfo;
    this.dryRun = request.dryRun === true;
  }

  // Most handlers use none of these three, so they are made on demand.
  get client(): KubernetesClient {
    const { namespace } = this.#request;
    return namespace ? this.#surroundings.client.inNamespace(namespace) : this.#surroundings.client;
  }

  get log(): Logger {
    const { namespace, name } = this.#request;
    return this.#surroundings.log.child({ webhook: this.#hook.name, namespace, name });
  }

  get signal(): AbortSignal {
    return (this.#timeout ??= new AbortController()).signal;
  }

  async decide(json: ExactJson, onFailure?: () => void): Promise<object> {
    const { timeout } = this.#hook;
    const { clock } = this.#surroundings;
    const deadline = clock.now() + timeout;
    try {
      // A handler that never yields has beaten the timer, but not the deadline.
      if (!(await finishesWithin(clock, timeout, this.#judge(json))) || clock.now() > deadline) {
        const message = `its handler took longer than ${timeout} ms`;
        (this.#timeout ??= new AbortController()).abort(new Error(`The webhook has refused: ${message}.`));
        this.log.error(`Refused a request: ${message}`);
        onFailure?.();
        return this.#refusal({ code: 504, reason: 'Timeout', message });
      }
    } catch (error) {
      this.log.error({ err: toError(error) }, 'Refused a request: its handler failed');
      // An error's text may hold what the sender is not meant to see.
      const message = "its handler failed; see the operator's log";
      onFailure?.();
      return this.#refusal({ code: 500, reason: 'InternalError', message });
    }
    if (this.#problems.length > 0) return this.#refusal(this.#denial());
    if (this.#patch.length === 0) return { allowed: true, warnings: this.#warnings };
    const patch = Buffer.from(json.stringify(this.#patch)).toString('base64');
    return { allowed: true, warnings: this.#warnings, patchType: 'JSONPatch', patch };
  }

  async #judge(json: ExactJson): Promise<void> {
    // A handler cannot judge what it does not see. Deep values that are stored already hinder no other change.
    if (json.deepValues?.hasAnyBeyond(this.#request.object, this.#request.oldObject))
      return this.deny(
        `The object cannot be checked: it is nested more than ${MAX_DEPTH} levels deep. Flatten it, or store the deep part as text.`,
      );
    const { type, role, handler, enforceSchema } = this.#hook;
    const { object, oldObject } = this.subresource === 'scale' ? await this.#scaled() : this.#request;
    if (enforceSchema && object) this.#problems = schemaProblems(type, object, oldObject ?? undefined);
    if (!handler || this.#problems.length > 0) return;
    this.oldObject = oldObject ? parseObject(type, oldObject).object : undefined;
    // A mutating handler edits a copy, because the patch is computed against the original.
    const input = role === 'mutate' ? jsonCopy(object) : object;
    const subject = input ? parseObject(type, input).object : (this.oldObject as KubernetesObject);
    const returned: unknown = await handler(subject, this);
    if (role === 'validate' && returned !== undefined)
      throw new TypeError('A validating handler must not return a value. To refuse, call request.deny().');
    if (returned !== subject && field(returned, 'kind') === type.kind)
      throw new TypeError('A mutating handler must not return a value. Change the object that it is given.');
    if (role === 'mutate' && object) this.#patch = patchForEdits(type, object, subject);
  }

  /** A write to `/scale` carries only a count. Handlers get the update of the whole object that it amounts to. */
  async #scaled(): Promise<Pick<Incoming, 'object' | 'oldObject'>> {
    const { name = '', object: scale } = this.#request;
    const path = scaledPath(this.#hook);
    const oldObject = path && withinDepthLimit(await this.client.get(this.#hook.type, name));
    if (!oldObject) throw new Error('The object to be scaled cannot be read.');
    const object = jsonCopy(oldObject);
    let parent = object as unknown as JsonObject;
    for (const key of path.slice(0, -1)) parent = (parent[key] ??= {}) as JsonObject;
    setField(parent, path.at(-1) ?? '', valueAt(scale, ['spec', 'replicas']) ?? 0);
    return { object, oldObject };
  }

  /** kubectl shows only the causes of an `Invalid`, each after its field, so a problem with no field is `Forbidden`. */
  #denial(): object {
    const problems = this.#problems.slice(0, MAX_REPORTED_PROBLEMS);
    const { group, kind } = this.#hook.type;
    const causes = problems.map((problem) => ({ reason: 'FieldValueInvalid', ...problem }));
    const isInvalid = problems.every((problem) => problem.field);
    return {
      ...(isInvalid ? { code: 422, reason: 'Invalid' } : { code: 403, reason: 'Forbidden' }),
      message: problems
        .map(({ field: path, message }) => (path ? `${path}: ${message}` : message))
        .join('; '),
      details: { name: this.#request.name, group, kind, causes },
    };
  }

  #refusal(status: object): object {
    return { allowed: false, warnings: this.#warnings, status: { status: 'Failure', ...status } };
  }
}

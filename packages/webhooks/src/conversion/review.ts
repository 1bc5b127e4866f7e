import type { ServerResponse } from 'node:http';
import type { KubernetesObject, Logger } from '@steersman/core';
import { field, isJsonObject, qualifiedName, toError } from '@steersman/core/extension';
import { ExactJson } from '../server/exact-json.ts';
import { MAX_BYTES, parseJson, Refusal, tooLarge } from '../server/request-body.ts';
import type { Route } from '../server/webhook-server.ts';
import type { Conversion } from './conversion.ts';
import { ListSplitter } from './list-splitter.ts';

const API_VERSION = 'apiextensions.k8s.io/v1';
const OPENING = `{"apiVersion":"${API_VERSION}","kind":"ConversionReview","response":{"convertedObjects":[`;
/** Objects are converted and sent back whenever this many bytes of them have arrived. */
const BATCH_BYTES = 256 * 1024;

/** Where a kind's conversion is served. */
export function conversionPath({ hub }: Conversion): string {
  return `/convert/${qualifiedName(hub)}`;
}

/** Serves one kind's conversion. It answers while it reads, so a list of any length takes little memory. */
export function conversionRoute(conversion: Conversion, log: Logger): Route {
  return async (request, response, onFailure) => {
    const splitter = new ListSplitter();
    let opening = OPENING;
    let separator = '';
    let failure: string | undefined;
    const convertBatch = (apiVersion: string): string => {
      let text = '';
      for (const item of splitter.takeItems()) {
        if (failure !== undefined) continue;
        const json = new ExactJson();
        const object = objectIn(parseJson(json, [item]));
        try {
          text += separator + json.stringify(conversion.convert(object, { ...conversion.hub, apiVersion }));
          separator = ',';
        } catch (error) {
          log.error({ err: toError(error) }, 'A conversion failed');
          failure = toError(error).message;
          onFailure?.();
        }
      }
      return text;
    };

    let early: Header | Refusal | undefined;
    let batchSize = BATCH_BYTES;
    for await (const chunk of request.iterator({ destroyOnReturn: false })) {
      splitter.push(chunk as Buffer);
      if (splitter.size <= batchSize) continue;
      // The API server names the version before the objects. If a sender does not, they wait for it.
      const beginning = splitter.beginning();
      if (beginning) early ??= headerIn(beginning);
      const text = early && !(early instanceof Refusal) ? convertBatch(early.desiredAPIVersion) : '';
      if (splitter.size > MAX_BYTES) throw tooLarge('An object, or what precedes "desiredAPIVersion",');
      if (text) {
        await send(response, opening + text);
        opening = '';
      }
      // An incomplete object is scanned again from its start. Doubling keeps the cost of that linear.
      batchSize = Math.min(Math.max(BATCH_BYTES, 2 * splitter.size), MAX_BYTES);
    }
    const header = headerIn(splitter.envelope());
    if (header instanceof Refusal) throw header;
    const rest = convertBatch(header.desiredAPIVersion);
    const result = failure === undefined ? { status: 'Success' } : { status: 'Failure', message: failure };
    return `${opening}${rest}],"uid":${JSON.stringify(header.uid)},"result":${JSON.stringify(result)}}}`;
  };
}

interface Header {
  readonly uid: string;
  readonly desiredAPIVersion: string;
}

function headerIn(envelope: readonly Buffer[]): Header | Refusal {
  const review = parseJson(new ExactJson(), envelope);
  const [uid, desiredAPIVersion, objects] = ['uid', 'desiredAPIVersion', 'objects'].map((key) =>
    field(field(review, 'request'), key),
  );
  // Objects that are still here were not found by the splitter, and would go unanswered.
  const isSplit = Array.isArray(objects) && objects.length === 0;
  const isWhole = typeof uid === 'string' && typeof desiredAPIVersion === 'string' && isSplit;
  if (isWhole && field(review, 'apiVersion') === API_VERSION) return { uid, desiredAPIVersion };
  return new Refusal(
    400,
    `Expected a ConversionReview of ${API_VERSION} whose "request" has "uid", "desiredAPIVersion" and "objects".`,
  );
}

function objectIn(item: unknown): KubernetesObject {
  if (typeof field(item, 'apiVersion') !== 'string' || !isJsonObject(field(item, 'metadata')))
    throw new Refusal(400, 'An item of "request.objects" is not a Kubernetes object.');
  return item as KubernetesObject;
}

/** Resolves once the socket has taken the text, so that a slow reader slows the sender and fills no memory. */
function send(response: ServerResponse, text: string): Promise<void> {
  return new Promise((resolve) => {
    if (response.write(text) || response.destroyed) return resolve();
    const proceed = (): void => {
      response.off('drain', proceed).off('close', proceed);
      resolve();
    };
    response.on('drain', proceed).on('close', proceed);
  });
}

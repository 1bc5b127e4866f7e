import { StringDecoder } from 'node:string_decoder';
import type { ApiRequest, ApiResponse } from '../client/transport/exchange.ts';
import { field, isJsonObject } from '../util/json.ts';

const SECRETS_PATH = /^\/api\/v1\/(?:namespaces\/[^/]+\/)?secrets(?:$|[/?])/;

/**
 * Sends a request, and adds the values of the Secrets in it and in its answer to `values`. Whatever a planned controller
 * knows of a Secret has passed here, whether by a cache, a reference or its own request.
 */
export async function noteSecretValues(
  values: Set<string>,
  request: ApiRequest,
  send: (request: ApiRequest) => Promise<ApiResponse>,
): Promise<ApiResponse> {
  if (!SECRETS_PATH.test(request.path)) return send(request);
  const note = (json = ''): void => {
    if (json.trim() === '') return;
    const body: unknown = JSON.parse(json);
    // The body is a list, a watch's event or one object.
    for (const secret of [field(body, 'items') ?? field(body, 'object') ?? body].flat())
      for (const content of [field(secret, 'data'), field(secret, 'stringData')].filter(isJsonObject))
        for (const value of Object.values(content)) if (typeof value === 'string') values.add(value);
  };
  note(request.body);
  const { stream } = request;
  const decoder = new StringDecoder();
  let unfinished = '';
  const received = (chunk: Buffer): void => {
    const [first, ...others] = decoder.write(chunk).split('\n');
    const lines = [unfinished + first, ...others];
    unfinished = lines.pop() ?? '';
    for (const line of lines) note(line);
    stream?.received(chunk);
  };
  const response = await send({ ...request, stream: stream && { opened: () => stream.opened(), received } });
  if (!stream) note(response.body.toString());
  return response;
}

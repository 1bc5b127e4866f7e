import { request, type RequestOptions } from 'node:https';
import type { KubeConfig } from '@kubernetes/client-node';

export interface Reply {
  status: number;
  text: string;
  warnings: string;
}

/** One request on a connection of its own, with its bytes exactly as given. */
export function send(url: string, options: RequestOptions, body?: string | Buffer): Promise<Reply> {
  return new Promise((resolve, reject) => {
    const headers = { 'content-type': 'application/json', ...(options.headers as object) };
    request(url, { method: 'POST', agent: false, ...options, headers }, async (response) => {
      const text = Buffer.concat(await response.toArray()).toString();
      resolve({ status: response.statusCode!, text, warnings: response.headers.warning ?? '' });
    })
      .on('error', reject)
      .end(body);
  });
}

/** A request to the API server that no JSON parser of ours has touched. */
export function sendToApiServer(kubeConfig: KubeConfig, method: string, path: string, body?: string) {
  const { server, caData } = kubeConfig.getCurrentCluster()!;
  const headers = { authorization: `Bearer ${kubeConfig.getCurrentUser()!.token}` };
  return send(server + path, { method, headers, ca: Buffer.from(caData!, 'base64') }, body);
}

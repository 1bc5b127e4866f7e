import { setTimeout } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { TestCluster } from '@steersman/testing';
import { Agent, request } from 'undici';
import { cpuSeconds, requestCounts, type RequestCounts } from './metrics.ts';

const SETTLING_TIME = 100;

/** The API server's version, such as `v1.34.3`. */
export async function kubernetesVersion(cluster: TestCluster): Promise<string> {
  return (JSON.parse(await get(cluster, '/version')) as { gitVersion: string }).gitVersion;
}

/** The CPU time that the API server has used since it started. */
export async function apiServerCpuSeconds(cluster: TestCluster): Promise<number> {
  return cpuSeconds(await get(cluster, '/metrics'));
}

/** What the server has answered so far. It counts a request only after answering, so two readings must agree. */
export async function requestsSoFar(cluster: TestCluster): Promise<RequestCounts> {
  let previous: RequestCounts | undefined;
  for (let reading = 0; reading < 50; reading++) {
    const counts = requestCounts(await get(cluster, '/metrics'));
    if (isDeepStrictEqual(counts, previous)) return counts;
    previous = counts;
    await setTimeout(SETTLING_TIME);
  }
  throw new Error('The operator keeps sending requests, although nothing is left to do.');
}

/** What a plain HTTP client needs to reach the API server. */
export function accessTo({ kubeConfig }: TestCluster) {
  const { server = '', caData = '' } = kubeConfig.getCurrentCluster() ?? {};
  const headers = { authorization: `Bearer ${kubeConfig.getCurrentUser()?.token}` };
  return { origin: server, connect: { ca: Buffer.from(caData, 'base64') }, headers };
}

async function get(cluster: TestCluster, path: string): Promise<string> {
  const { origin, connect, headers } = accessTo(cluster);
  const dispatcher = new Agent({ connect });
  try {
    const { statusCode, body } = await request(`${origin}${path}`, { dispatcher, headers });
    if (statusCode !== 200) throw new Error(`The API server answered ${statusCode} for ${path}.`);
    return await body.text();
  } finally {
    await dispatcher.destroy();
  }
}

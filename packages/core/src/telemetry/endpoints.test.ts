import { Server } from 'node:net';
import { afterEach, expect, it, jest } from '@jest/globals';
import { serveEndpoints, type EndpointOptions } from './endpoints.ts';

afterEach(() => void jest.restoreAllMocks());

/** Serves without opening a port, and tells which were asked for. */
async function listens(options: EndpointOptions, taken: number[] = []) {
  const asked: unknown[] = [];
  const warnings: unknown[] = [];
  jest.spyOn(Server.prototype, 'address').mockReturnValue({ port: 1, address: '', family: '' });
  jest.spyOn(Server.prototype, 'listen').mockImplementation(function (this: Server, ...address: unknown[]) {
    asked.push(address);
    const isTaken = taken.includes(address[0] as number);
    process.nextTick(() =>
      isTaken
        ? this.emit('error', Object.assign(new Error('taken'), { code: 'EADDRINUSE' }))
        : this.emit('listening'),
    );
    return this;
  });
  const log = {
    debug() {},
    info() {},
    error() {},
    warn: (line: unknown) => void warnings.push(line),
    child: () => log,
  };
  const inspected = {
    metrics: undefined,
    connection: undefined as never,
    livenessProblems: () => [],
    readinessProblems: () => [],
    explain: () => [],
  };
  (await serveEndpoints(inspected, options, log))();
  return { asked, warnings };
}

it.each([
  ['outside a cluster', {}, {}, '127.0.0.1'],
  ['in a pod', { KUBERNETES_SERVICE_HOST: 'kubernetes' }, {}, undefined],
  ['with a host', {}, { host: '0.0.0.0' }, '0.0.0.0'],
])('keeps explain on loopback %s', async (_, environment, options, host) => {
  jest.replaceProperty(process, 'env', environment);
  expect((await listens(options)).asked).toEqual([
    [8080, host],
    [8081, '127.0.0.1'],
  ]);
});

it('takes a free port in place of a default one that is taken, but not of one that was asked for', async () => {
  expect(await listens({ host: '::1', explainPort: false }, [8080])).toEqual({
    asked: [
      [8080, '::1'],
      [0, '::1'],
    ],
    warnings: ['Port 8080 is taken, so another is used. Set "port" to choose one.'],
  });
  await expect(listens({ port: 8080 }, [8080])).rejects.toThrow('Cannot listen on port 8080');
});

import { afterEach, expect, it, jest } from '@jest/globals';
import { ConfigMap } from '../resource/kinds.ts';
import { EnvironmentReader } from './environment.ts';
import { Operator } from './operator.ts';
import { resolveOperatorOptions, type OperatorOptions } from './options.ts';

afterEach(() => void jest.restoreAllMocks());

function configure(variables: Record<string, string>, options: OperatorOptions = {}) {
  jest.replaceProperty(process, 'env', variables);
  const operator = new Operator({ logLevel: 'silent', ...options });
  operator.register(
    { reconcile() {} },
    { resource: ConfigMap, name: 'my-pages.v1', concurrency: 2, retry: { maxAttempts: 7 } },
  );
  return {
    operator: operator.manager.options,
    controller: operator.getRegisteredController('my-pages.v1').configuration,
  };
}

it('has these defaults', () => {
  expect(configure({}, { leaderElection: true }).operator).toMatchObject({
    leaderElection: { leaseDuration: 15_000, renewDeadline: 10_000, retryPeriod: 2000 },
    metrics: true,
    cacheSyncTimeout: 120_000,
    stopOnInformerErrorDuringStartup: true,
    shutdownTimeout: 20_000,
    watchIdleTimeout: 120_000,
  });
});

it.each([
  [',', 'all'],
  ['all,', ['all']],
  ['a,b,', ['a', 'b']],
])('reads the namespaces "%s" of an OLM bundle as %j', (text, namespaces) => {
  expect(configure({ STEERSMAN_NAMESPACES: text }).controller.namespaces).toEqual(namespaces);
});

it("lays the variables that are set over the code, and a controller's own over the operator's", () => {
  const { operator, controller } = configure(
    {
      STEERSMAN_PORT: '0',
      STEERSMAN_EXPLAIN_PORT: 'off',
      STEERSMAN_METRICS: '0',
      STEERSMAN_HOST: '',
      STEERSMAN_LEADER_ELECTION_IDENTITY: '123',
      STEERSMAN_NAMESPACES: ' team-a, team-b,\r\n',
      STEERSMAN_CONCURRENCY: '5',
      STEERSMAN_TIMEOUT: '0',
      STEERSMAN_RETRY_MAX_INTERVAL: '1m',
      STEERSMAN_CONTROLLER_MY_PAGES_V1_CONCURRENCY: '9',
      STEERSMAN_CONTROLLER_MY_PAGES_V1_LABEL_SELECTOR: 'tier in (a,b),app',
    },
    { host: '::1', leaderElection: { leaseName: 'ours' } },
  );
  expect(operator).toMatchObject({
    port: 0,
    explainPort: false,
    metrics: false,
    host: '::1',
    leaderElection: { leaseName: 'ours', identity: '123' },
  });
  expect(controller).toMatchObject({
    namespaces: ['team-a', 'team-b'],
    concurrency: 9,
    timeout: Infinity,
    labelSelector: 'tier in (a,b),app',
    retry: { maxAttempts: 7, maxInterval: 60_000 },
  });
});

it('turns a group on or off as a whole', () => {
  expect(configure({ STEERSMAN_LEADER_ELECTION: 'true' }).operator.leaderElection).toBeDefined();
  const { operator } = configure(
    { STEERSMAN_LEADER_ELECTION: 'false', STEERSMAN_SHARDING_SHARDS: '4' },
    { leaderElection: true },
  );
  expect([operator.leaderElection, operator.sharding?.shards]).toEqual([undefined, 4]);
});

it.each([
  ['STEERSMAN_PORT', '80800', '65535'],
  ['STEERSMAN_LOG_LEVEL', 'loud', '"debug"'],
  ['STEERSMAN_TIMEOUT', '30', 'as in 30s or 30ms'],
  ['STEERSMAN_SHUTDOWN_TIMEOUT', 'soon', 'not a duration'],
  ['STEERSMAN_NAMESPACES', 'Team A', 'namespace names'],
  ['STEERSMAN_CONTROLLER_MY_PAGES_V1_CONCURRENCY', '0', '>=1'],
  ['STEERSMAN_SHARDING', 'true', 'sharding.shards'],
  ['STEERSMAN_RATE_LIMIT_WITHIN', '1m', 'rateLimit.maxReconciliations'],
  ['STEERSMAN_LEADER_ELECTION_LEASE_DURATION', '10s', 'longer than renewDeadline'],
  ['STEERSMAN_LEADER_ELECTION_RETRY_PERIOD', '9s', '1.2 times retryPeriod'],
])('names %s when it is %s', (name, value, complaint) => {
  expect(() => configure({ [name]: value })).toThrow(name);
  expect(() => configure({ [name]: value })).toThrow(complaint);
});

it("finds misspelt variables, but not the kubelet's, the testing package's or those of a group that is off", () => {
  const reader = new EnvironmentReader({
    STEERSMAN_PROT: '1',
    STEERSMAN_PORT: 'tcp://10.0.0.1:8080',
    STEERSMAN_SERVICE_HOST: '10.0.0.1',
    STEERSMAN_PORT_8080_TCP_PROTO: 'tcp',
    STEERSMAN_KUBERNETES_VERSION: '1.33',
    STEERSMAN_LEADER_ELECTION: 'false',
    STEERSMAN_LEADER_ELECTION_IDENTITY: 'pod-1',
  });
  const { port, leaderElection } = resolveOperatorOptions({}, reader);
  expect([port, leaderElection, reader.unknown]).toEqual([undefined, undefined, ['STEERSMAN_PROT']]);
});

import { ours, type Program, type Side } from './sides.ts';

function variant(suffix: string, scenario: string, changes: Partial<Program>): Side {
  return {
    name: `${ours.name}-${suffix}`,
    scenarios: [scenario],
    async build(operator, profileFolder) {
      const built = await ours.build(operator, profileFolder);
      if (typeof built === 'string') return built;
      return { ...built, ...changes, command: (label) => built.command(`${label}-${suffix}`) };
    },
  };
}

/** Our own operator with other options, each for the scenario that asks what those cost. */
export const variants: readonly Side[] = [
  variant('silent', 'telemetry', {
    env: { STEERSMAN_METRICS: 'false', STEERSMAN_LOG_LEVEL: 'silent', STEERSMAN_PORT: '0' },
    portVariable: undefined,
  }),
  variant('3-replicas', 'sharding', { env: { STEERSMAN_SHARDING_SHARDS: '12' }, replicas: 3 }),
];
